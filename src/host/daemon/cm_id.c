#include "host/daemon/cm_id.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#define MAX_HANDLES (1 << 20)
#define DEFAULT_ACK_TIMEOUT 17   /* Half a second. */
#define DATAGRAM_QKEY 0x01234567 /* RDMA_UDP_QKEY */

int cm_exchange_init(struct cm_exchange *exchange)
{
    *exchange = (struct cm_exchange){.lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < CM_PORT_BUCKETS; i++)
        list_init(&exchange->bound[i]);
    if (table_init(&exchange->ids, MAX_HANDLES))
        return -ENOMEM;
    if (table_init(&exchange->groups, MAX_HANDLES) == 0)
        return 0;
    table_destroy(&exchange->ids);
    return -ENOMEM;
}

void cm_exchange_destroy(struct cm_exchange *exchange)
{
    table_destroy(&exchange->ids);
    table_destroy(&exchange->groups);
}

struct cm_id *cm_id_make(struct cm_channel *channel, uint16_t port_space, uint8_t qp_type)
{
    struct cm_exchange *exchange = channel->exchange;
    uint32_t handle;
    struct cm_id *id = table_find_free(&exchange->ids, &handle) ? NULL : malloc(sizeof(*id));

    if (!id)
        return NULL;
    *id = (struct cm_id){
        .channel = channel,
        .handle = handle,
        .port_space = port_space,
        .qp_type = qp_type,
        .device = channel->device,
        .takes_both_families = true,
    };
    list_init(&id->link);
    list_init(&id->bound_link);
    list_init(&id->groups);
    if (++exchange->ids_made == 0)
        exchange->ids_made = 1;
    cm_init(&id->end, exchange->ids_made, qp_type == IBV_QPT_UD);
    /* Scattered, so that a QP which is used again does not take its last connection's. */
    id->end.local.psn = (exchange->ids_made * UINT32_C(2654435761)) >> 8;
    id->end.local.qkey = DATAGRAM_QKEY;
    id->end.local.ack_timeout = DEFAULT_ACK_TIMEOUT;
    table_put(&exchange->ids, handle, id);
    return id;
}

void cm_id_free(struct cm_id *id)
{
    if (id->peer)
        id->peer->peer = NULL;
    table_remove(&id->channel->exchange->ids, id->handle);
    list_remove(&id->link);
    free(id);
}

struct cm_id *cm_id_find(const struct cm_channel *channel, uint32_t handle)
{
    struct cm_id *id = table_get(&channel->exchange->ids, handle);

    return id && id->channel == channel && list_is_linked(&id->link) ? id : NULL;
}

/* It fails only if the client leaves its tokens in the socket, or has gone. */
static void give_token(struct cm_channel *channel)
{
    if (!channel->has_token && channel->event_count)
        channel->has_token = send(channel->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

bool cm_channel_settle_token(struct cm_channel *channel, bool must_wake_again)
{
    bool is_stale = channel->has_token && (must_wake_again || !channel->event_count);

    if (is_stale)
        channel->has_token = false;
    give_token(channel);
    return is_stale;
}

static void enqueue(struct cm_channel *channel, struct cm_queued_event *event)
{
    list_append(&channel->events, &event->link);
    channel->event_count++;
    give_token(channel);
}

static void dequeue(struct cm_queued_event *event)
{
    list_remove(&event->link);
    event->id->channel->event_count--;
}

struct cm_queued_event *cm_event_add(struct cm_id *id, enum ucm_event type, int status)
{
    struct cm_queued_event *event = calloc(1, sizeof(*event));

    if (!event)
        return NULL;
    event->id = id;
    event->contents.uid = id->uid;
    event->contents.id = id->handle;
    event->contents.event = type;
    event->contents.status = status;
    id->events_waiting++;
    enqueue(id->channel, event);
    return event;
}

void cm_event_free(struct cm_queued_event *event)
{
    dequeue(event);
    event->id->events_waiting--;
    free(event);
}

void cm_id_move(struct cm_id *id, struct cm_channel *to)
{
    if (id->channel == to)
        return;
    list_for_each (event, &id->channel->events, struct cm_queued_event, link) {
        if (event->id != id)
            continue;
        dequeue(event);
        enqueue(to, event);
        if (event->request)
            event->request->channel = to;
    }
    list_remove(&id->link);
    list_append(&to->ids, &id->link);
    id->channel = to;
    to->deadline_ns = min_u64(to->deadline_ns, id->end.deadline_ns);
}
