#include "host/nic/link/replicator.h"

#include <errno.h>
#include <stdlib.h>

#include "host/nic/link/tx_socket.h"
#include "host/nic/overlay/replication.h"
#include "sched/shared_limit.h"

#define FRAMES 1024
#define COPIES_PER_STEP 8
/*
 * A host that has stopped probing this service node gets no copies. They would wait in the kernel
 * for that host's ARP reply, and fill the socket that all accounts share.
 */
#define SILENCE_NS (3 * SECOND)

struct queued_frame {
    struct list link;
    union ibv_gid origin; /* The host that sent the frame. */
    uint32_t network, cursor, size;
    uint8_t traffic_class;
    bool is_roce;
    union ibv_gid group;
    uint8_t bytes[REPLICATOR_MAX_BYTES];
};

/* An account has a queue only while the account has frames waiting. */
struct account_queue {
    struct list link;
    struct fair_node node;
    uint64_t account;
    uint32_t count;
    struct list frames;
};

/* Free frames are reused newest first, so memory is touched only as the queues grow. */
struct replicator {
    struct link *link;
    struct tx_socket tx_socket;
    struct waiter waiter;
    struct timer timer;
    uint64_t stepped_ns; /* When the last step ended. */
    struct fair_node accounts;
    struct list busy_queues, free_queues, free_frames;
    uint32_t frames_in_use, frames_ever_used;
    struct account_queue queues[FRAMES];
    uint8_t copies[COPIES_PER_STEP][REPLICATOR_MAX_BYTES + TUNNEL_TRAILER_BYTES];
    struct queued_frame frames[FRAMES];
};

static void finish_frame(struct replicator *replicator, struct account_queue *queue,
                         struct queued_frame *frame)
{
    list_remove(&frame->link);
    list_prepend(&replicator->free_frames, &frame->link);
    replicator->frames_in_use--;
    if (--queue->count)
        return;
    fair_sleep(&queue->node);
    list_remove(&queue->link);
    list_prepend(&replicator->free_queues, &queue->link);
}

/* Returns the peer that gets a copy, or NULL if the host gets no copy from this host. */
static struct tunnel_peer *find_receiver(const struct link *link,
                                         const struct carried_network *network,
                                         const struct queued_frame *frame,
                                         const union ibv_gid *host)
{
    const struct net_table *table = link->overlay->table;
    struct tunnel_peer *peer = keyring_find(link->overlay->keyring, host);

    if (!peer || gid_equals(host, &frame->origin) || gid_equals(host, &table->host) ||
        !link_reaches(link, host))
        return NULL;

    bool is_silent = !peer->is_confirmed ||
                     (table->is_service_node && network->uses_service_nodes && peer->probed_ns &&
                      link->engine->now_ns - peer->probed_ns > SILENCE_NS);
    return is_silent ? NULL : peer;
}

/* Builds the frame's next copies. Fewer than COPIES_PER_STEP mean that the frame is finished. */
static uint32_t build_copies(struct replicator *replicator, struct queued_frame *frame,
                             struct udp_datagram *datagrams)
{
    struct link *link = replicator->link;
    struct overlay *overlay = link->overlay;
    const struct carried_network *network = net_find_network(overlay->table, frame->network);
    uint32_t count = 0, size = frame->size + TUNNEL_TRAILER_BYTES;
    struct replication_target target;

    while (count < COPIES_PER_STEP &&
           replication_next(overlay, network, frame->is_roce ? &frame->group : NULL, &frame->cursor,
                            &target)) {
        struct tunnel_peer *peer = find_receiver(link, network, frame, target.host);
        uint8_t *copy = replicator->copies[count];

        /* This host may have stopped being a service node since it queued the frame. */
        if (!peer || (target.replicates && !gid_equals(&frame->origin, &overlay->table->host)))
            continue;
        memcpy(copy, frame->bytes, frame->size);
        vxlan_set_replicate(copy, target.replicates);
        keyring_sign(peer, &overlay->keyring->signer, copy, frame->size);
        datagrams[count++] = (struct udp_datagram){
            link_tunnel_av(link, target.host, frame->traffic_class, (struct tunnel){0}), copy, size,
            size};
    }
    return count;
}

static void send_copies(struct replicator *replicator, struct account_queue *queue)
{
    struct queued_frame *frame = list_first(&queue->frames, struct queued_frame, link);
    struct link_counters *counters = &replicator->link->counters;
    struct udp_datagram datagrams[COPIES_PER_STEP];
    uint32_t count = build_copies(replicator, frame, datagrams);

    for (uint32_t next = 0; next < count;) {
        int sent = udp_send(&replicator->tx_socket.socket, datagrams + next, count - next);

        counters->unsent_packets += sent <= 0;
        counters->replicated_packets += sent > 0 ? sent : 0;
        next += sent > 0 ? sent : 1;
    }
    tx_socket_charge(&replicator->tx_socket, count * link_packet_cost(frame->size));
    fair_charge(&queue->node, WORK_PER_SYSTEM_CALL + count * link_work(frame->size));
    if (count < COPIES_PER_STEP)
        finish_frame(replicator, queue, frame);
}

static void step(struct timer *timer)
{
    struct replicator *replicator = container_of(timer, struct replicator, timer);
    struct engine *engine = replicator->link->engine;
    bool has_other_work = engine->is_busy || engine->last_rx_ns > replicator->stepped_ns;
    /* Frames wait here and not in the kernel, whose queue is not fair. */
    uint64_t ready_ns = tx_socket_acquire(&replicator->tx_socket, &replicator->waiter,
                                          &replicator->link->outbox, true, engine->now_ns);

    if (ready_ns <= engine->now_ns) {
        send_copies(replicator,
                    container_of(fair_next(&replicator->accounts), struct account_queue, node));

        uint64_t cost_ns = engine_advance_clock(engine);
        engine->counters.request_ns += cost_ns;
        replicator->stepped_ns = engine->now_ns;
        ready_ns = engine->now_ns + 1 + (has_other_work ? cost_ns : 0);
    }
    if (replicator->frames_in_use)
        timer_set(&engine->timers, timer, ready_ns);
}

static struct account_queue *find_queue(const struct replicator *replicator, uint64_t account)
{
    list_for_each (queue, &replicator->busy_queues, struct account_queue, link) {
        if (queue->account == account)
            return queue;
    }
    return NULL;
}

static struct account_queue *open_queue(struct replicator *replicator, uint64_t account)
{
    struct account_queue *queue = list_first(&replicator->free_queues, struct account_queue, link);

    list_remove(&queue->link);
    *queue = (struct account_queue){.account = account};
    list_init(&queue->frames);
    list_append(&replicator->busy_queues, &queue->link);
    fair_init(&queue->node, &replicator->accounts, 1);
    fair_wake(&queue->node);
    return queue;
}

/* Appends an uninitialised frame to the account's queue. Returns NULL if the queue is full. */
static struct queued_frame *add_frame(struct replicator *replicator, uint64_t account)
{
    struct account_queue *queue = find_queue(replicator, account);
    struct engine *engine = replicator->link->engine;
    struct queued_frame *frame;

    if (!shared_limit_admits(queue ? queue->count + 1 : 1, replicator->frames_in_use + 1, FRAMES))
        return NULL;
    if (list_is_empty(&replicator->free_frames)) {
        frame = &replicator->frames[replicator->frames_ever_used++];
    } else {
        frame = list_first(&replicator->free_frames, struct queued_frame, link);
        list_remove(&frame->link);
    }
    queue = queue ? queue : open_queue(replicator, account);
    queue->count++;
    list_append(&queue->frames, &frame->link);
    if (!replicator->frames_in_use++)
        timer_set(&engine->timers, &replicator->timer, engine->now_ns);
    return frame;
}

/* Only the source's own host may ask, so a copy is never copied again. */
static bool may_ask(const struct net_table *table, const struct carried_network *network,
                    const struct net_location *source, const union ibv_gid *host)
{
    if (!source || !gid_equals(&source->host, host))
        return false;
    return source->is_here ? source->is_physical
                           : table->is_service_node && network->uses_service_nodes;
}

bool replicator_receive(struct link *link, const struct address_vector *av, const uint8_t *bytes,
                        uint32_t size)
{
    const struct overlay *overlay = link->overlay;
    struct ip_fields inner;
    uint32_t id;

    if (size > REPLICATOR_MAX_BYTES || !vxlan_read_group_frame(bytes, size, &id, &inner)) {
        link->counters.malformed_packets++;
        return false;
    }

    const struct carried_network *network = net_find_network(overlay->table, id);
    const struct net_location *source = net_locate(network, &inner.source);
    if (!overlay->replicator || !may_ask(overlay->table, network, source, &av->peer)) {
        link->counters.forged_packets++;
        return false;
    }

    struct queued_frame *frame = add_frame(overlay->replicator, source->sender_key);
    if (!frame) {
        link->counters.overflowed_packets++;
        return true;
    }
    frame->origin = av->peer;
    frame->network = id;
    frame->cursor = 0;
    frame->size = size;
    frame->traffic_class = av->traffic_class;
    frame->is_roce = vxlan_read(bytes, size, &id, &(struct ip_fields){0});
    frame->group = inner.destination;
    memcpy(frame->bytes, bytes, size);
    return true;
}

int replicator_create(struct replicator **created, struct link *link, struct reason *reason)
{
    struct udp_address any_port = {link->socket.address.ip, link->socket.address.scope, 0};
    struct replicator *replicator = calloc(1, sizeof(*replicator));
    int error = replicator ? tx_socket_open(&replicator->tx_socket, &any_port) : -ENOMEM;

    if (error) {
        free(replicator);
        return reason_set(reason, error, "cannot replicate multicast: %s", strerror(-error));
    }
    replicator->link = link;
    replicator->timer.fire = step;
    waiter_init(&replicator->waiter, NULL);
    fair_init(&replicator->accounts, NULL, 1);
    list_init(&replicator->busy_queues);
    list_init(&replicator->free_queues);
    list_init(&replicator->free_frames);
    for (uint32_t i = 0; i < FRAMES; i++)
        list_append(&replicator->free_queues, &replicator->queues[i].link);
    *created = replicator;
    return 0;
}

void replicator_stop(struct replicator *replicator)
{
    timer_cancel(&replicator->link->engine->timers, &replicator->timer);
}

void replicator_free(struct replicator *replicator)
{
    if (replicator)
        udp_close(&replicator->tx_socket.socket);
    free(replicator);
}
