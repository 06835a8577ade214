#include "host/cm/id.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "host/nic/control/address.h"
#include "roce/psn.h"
#include "sched/shared_limit.h"

#define MAX_HANDLES (1 << 20)
#define MAX_DEPARTED 4096
#define DEPARTED_NS (CM_TRIES * CM_RETRY_NS)
#define DEFAULT_ACK_TIMEOUT 17   /* Half a second. */
#define DATAGRAM_QKEY 0x01234567 /* RDMA_UDP_QKEY */

int cm_exchange_init(struct cm_exchange *exchange, struct nic *nic)
{
    *exchange = (struct cm_exchange){nic, .lock = PTHREAD_MUTEX_INITIALIZER};
    cm_netns_table_init(&exchange->namespaces);
    for (size_t i = 0; i < CM_PORT_BUCKETS; i++)
        list_init(&exchange->bound[i]);
    for (size_t i = 0; i < CM_WIRE_BUCKETS; i++) {
        list_init(&exchange->by_id[i]);
        list_init(&exchange->by_caller[i]);
    }
    arc4random_buf(&exchange->hash_key, sizeof(exchange->hash_key));
    exchange->departed = (struct cm_channel){
        .exchange = exchange, .objects = &exchange->departed_objects, .deadline_ns = NEVER};
    list_init(&exchange->departed.ids);
    if (table_init(&exchange->ids, MAX_HANDLES))
        return -ENOMEM;
    if (table_init(&exchange->groups, MAX_HANDLES) == 0)
        return 0;
    table_destroy(&exchange->ids);
    return -ENOMEM;
}

void cm_exchange_destroy(struct cm_exchange *exchange)
{
    list_for_each (id, &exchange->departed.ids, struct cm_id, link)
        cm_id_free(id);
    table_destroy(&exchange->ids);
    table_destroy(&exchange->groups);
}

uint32_t cm_id_draw(void)
{
    return 1 + arc4random_uniform(UINT32_MAX);
}

bool cm_channel_has_room(const struct cm_channel *channel)
{
    return shared_limit_admits(*channel->objects + 1, channel->exchange->objects + 1, MAX_HANDLES);
}

void cm_channel_count(struct cm_channel *channel, int change)
{
    *channel->objects += change;
    channel->exchange->objects += change;
}

struct cm_id *cm_id_make(struct cm_channel *channel, uint16_t port_space, uint8_t qp_type)
{
    struct cm_exchange *exchange = channel->exchange;
    uint32_t handle;
    struct cm_id *id = !cm_channel_has_room(channel) || table_find_free(&exchange->ids, &handle)
                           ? NULL
                           : malloc(sizeof(*id));

    if (!id)
        return NULL;
    *id = (struct cm_id){
        .channel = channel,
        .handle = handle,
        .port_space = port_space,
        .qp_type = qp_type,
        .device = channel->device,
        .vport = *channel->vport,
        .netns = channel->netns->cookie,
        .takes_both_families = true,
    };
    list_init(&id->link);
    list_init(&id->bound_link);
    list_init(&id->groups);
    list_init(&id->id_link);
    list_init(&id->caller_link);
    cm_init(&id->end, cm_id_draw(), qp_type == IBV_QPT_UD);
    id->end.local.psn = arc4random() & PSN_MASK;
    id->end.local.qkey = DATAGRAM_QKEY;
    id->end.local.ack_timeout = DEFAULT_ACK_TIMEOUT;
    table_put(&exchange->ids, handle, id);
    cm_channel_count(channel, 1);
    return id;
}

void cm_id_depart(struct cm_id *id, uint64_t now_ns)
{
    struct cm_exchange *exchange = id->channel->exchange;
    struct cm_channel *departed = &exchange->departed;

    if (exchange->departed_count == MAX_DEPARTED)
        cm_id_free(list_first(&departed->ids, struct cm_id, link));
    table_remove(&exchange->ids, id->handle);
    id->uid = 0;
    id->forget_ns = now_ns + DEPARTED_NS;
    cm_id_move(id, departed);
    exchange->departed_count++;
    eventfd_write(exchange->wake_fd, 1);
}

void cm_id_free(struct cm_id *id)
{
    struct cm_exchange *exchange = id->channel->exchange;

    if (id->peer)
        id->peer->peer = NULL;
    if (id->channel == &exchange->departed)
        exchange->departed_count--;
    else
        table_remove(&exchange->ids, id->handle);
    list_remove(&id->id_link);
    list_remove(&id->caller_link);
    list_remove(&id->link);
    cm_channel_count(id->channel, -1);
    free(id);
}

uint8_t cm_mtu_code(const struct device_description *device, const struct vport *vport)
{
    struct device_description seen = *device;

    vport_describe(vport, &seen);
    return device_mtu_code(&seen.traits);
}

void cm_id_choose_gid(const struct cm_id *id, sa_family_t family, uint8_t gid[16])
{
    if (id->vport.network)
        memcpy(gid, &id->vport.address, sizeof(id->vport.address));
    else
        address_choose_gid(id->device, family, gid);
}

void cm_id_set_source(struct cm_id *id, const struct cm_address *source)
{
    const struct device_description *device = address_device_at(id->device, &source->ip);

    id->source = *source;
    if (device && !id->vport.network)
        id->device = device;
    cm_id_choose_gid(id, source->family, id->end.local.gid);
    id->end.local.guid = be64toh(id->device->guid);
    id->end.local.mtu = cm_mtu_code(id->device, &id->vport);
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
    cm_channel_count(channel, 1);
    give_token(channel);
}

static void dequeue(struct cm_queued_event *event)
{
    list_remove(&event->link);
    event->id->channel->event_count--;
    cm_channel_count(event->id->channel, -1);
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

static void hand_over(struct cm_id *id, struct cm_channel *to)
{
    int objects = 1;

    list_for_each (group, &id->groups, struct cm_group, link)
        objects++;
    cm_channel_count(id->channel, -objects);
    cm_channel_count(to, objects);
    id->channel = to;
}

static void move_events(struct cm_id *id, struct cm_channel *to)
{
    list_for_each (event, &id->channel->events, struct cm_queued_event, link) {
        if (event->id != id)
            continue;
        dequeue(event);
        enqueue(to, event);
        if (event->request)
            hand_over(event->request, to);
    }
}

void cm_id_move(struct cm_id *id, struct cm_channel *to)
{
    if (id->channel == to)
        return;
    if (id->events_waiting)
        move_events(id, to);
    list_remove(&id->link);
    list_append(&to->ids, &id->link);
    hand_over(id, to);
    to->deadline_ns = min_u64(to->deadline_ns, id->end.deadline_ns);
}
