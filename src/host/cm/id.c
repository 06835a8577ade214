#include "host/cm/id.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "host/nic/control/address.h"
#include "roce/psn.h"
#include "sched/shared_limit.h"

#define MAX_HANDLES (1 << 20)
/*
 * About half of what a socket's default buffer holds, so that a new token always fits beside the
 * stale tokens. Every command makes room again.
 */
#define MAX_TOKENS 128
#define MAX_LINGERING 4096
#define LINGER_NS (CM_TRIES * CM_RETRY_NS)
#define DEFAULT_ACK_TIMEOUT 17   /* Half a second. */
#define DATAGRAM_QKEY 0x01234567 /* RDMA_UDP_QKEY */

int cm_manager_init(struct cm_manager *manager, struct nic *nic)
{
    *manager = (struct cm_manager){nic, .lock = PTHREAD_MUTEX_INITIALIZER};
    cm_netns_table_init(&manager->namespaces);
    for (size_t i = 0; i < CM_PORT_BUCKETS; i++)
        list_init(&manager->bound[i]);
    for (size_t i = 0; i < CM_REMOTE_BUCKETS; i++) {
        list_init(&manager->by_id[i]);
        list_init(&manager->by_caller[i]);
    }
    arc4random_buf(&manager->hash_key, sizeof(manager->hash_key));
    manager->lingering = (struct cm_channel){
        .manager = manager, .objects = &manager->lingering_objects, .deadline_ns = NEVER};
    list_init(&manager->lingering.ids);
    if (table_init(&manager->ids, MAX_HANDLES))
        return -ENOMEM;
    if (table_init(&manager->groups, MAX_HANDLES) == 0)
        return 0;
    table_destroy(&manager->ids);
    return -ENOMEM;
}

void cm_manager_destroy(struct cm_manager *manager)
{
    list_for_each (id, &manager->lingering.ids, struct cm_id, link)
        cm_id_free(id);
    table_destroy(&manager->ids);
    table_destroy(&manager->groups);
}

uint32_t cm_id_random_comm_id(void)
{
    return 1 + arc4random_uniform(UINT32_MAX);
}

bool cm_channel_has_room(const struct cm_channel *channel)
{
    return shared_limit_admits(*channel->objects + 1, channel->manager->objects + 1, MAX_HANDLES);
}

void cm_channel_charge(struct cm_channel *channel, int change)
{
    *channel->objects += change;
    channel->manager->objects += change;
}

struct cm_id *cm_id_create(struct cm_channel *channel, uint16_t port_space, uint8_t qp_type)
{
    struct cm_manager *manager = channel->manager;
    uint32_t handle;
    struct cm_id *id = !cm_channel_has_room(channel) || table_find_free(&manager->ids, &handle)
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
        .is_dual_stack = true,
    };
    list_init(&id->link);
    list_init(&id->bound_link);
    list_init(&id->groups);
    list_init(&id->id_link);
    list_init(&id->caller_link);
    cm_init(&id->end, cm_id_random_comm_id(), qp_type == IBV_QPT_UD);
    id->end.local.psn = arc4random() & PSN_MASK;
    id->end.local.qkey = DATAGRAM_QKEY;
    id->end.local.ack_timeout = DEFAULT_ACK_TIMEOUT;
    table_put(&manager->ids, handle, id);
    cm_channel_charge(channel, 1);
    return id;
}

void cm_id_linger(struct cm_id *id, uint64_t now_ns)
{
    struct cm_manager *manager = id->channel->manager;
    struct cm_channel *lingering = &manager->lingering;

    if (manager->lingering_count == MAX_LINGERING)
        cm_id_free(list_first(&lingering->ids, struct cm_id, link));
    table_remove(&manager->ids, id->handle);
    id->uid = 0;
    id->linger_until_ns = now_ns + LINGER_NS;
    cm_id_move(id, lingering);
    manager->lingering_count++;
    eventfd_write(manager->wake_fd, 1);
}

void cm_id_free(struct cm_id *id)
{
    struct cm_manager *manager = id->channel->manager;

    if (id->peer)
        id->peer->peer = NULL;
    if (id->channel == &manager->lingering)
        manager->lingering_count--;
    else
        table_remove(&manager->ids, id->handle);
    list_remove(&id->id_link);
    list_remove(&id->caller_link);
    list_remove(&id->link);
    cm_channel_charge(id->channel, -1);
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

void cm_id_set_source(struct cm_id *id, const struct cm_addr *source)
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
    struct cm_id *id = table_get(&channel->manager->ids, handle);

    return id && id->channel == channel && list_is_linked(&id->link) ? id : NULL;
}

/* The send fails only if the client has gone, or leaves its tokens unread. */
static void send_token(struct cm_channel *channel)
{
    if (channel->tokens < MAX_TOKENS)
        channel->tokens += send(channel->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

uint8_t cm_channel_update_tokens(struct cm_channel *channel, bool must_wake_again)
{
    bool keeps_one = channel->tokens && channel->event_count && !must_wake_again;
    uint8_t stale = channel->tokens - keeps_one;

    channel->tokens = keeps_one;
    if (!keeps_one && channel->event_count)
        send_token(channel);
    return stale;
}

bool cm_channel_port_is_down(const struct cm_channel *channel,
                             const struct device_description *device)
{
    const struct port *port = container_of(device, struct port, description);

    return channel->ports &&
           channel->ports[port - channel->manager->nic->ports].faults.port_is_down;
}

static void enqueue(struct cm_channel *channel, struct cm_queued_event *event)
{
    list_append(&channel->events, &event->link);
    channel->event_count++;
    cm_channel_charge(channel, 1);
    send_token(channel);
}

static void dequeue(struct cm_queued_event *event)
{
    list_remove(&event->link);
    event->id->channel->event_count--;
    cm_channel_charge(event->id->channel, -1);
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

static void transfer_charge(struct cm_id *id, struct cm_channel *to)
{
    int objects = 1;

    list_for_each (group, &id->groups, struct cm_group, link)
        objects++;
    cm_channel_charge(id->channel, -objects);
    cm_channel_charge(to, objects);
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
            transfer_charge(event->request, to);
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
    transfer_charge(id, to);
    to->deadline_ns = min_u64(to->deadline_ns, id->end.deadline_ns);
}
