#include "host/cm/commands.h"

#include <errno.h>
#include <stdlib.h>

#include "abi/transport.h"
#include "host/cm/delivery.h"
#include "host/cm/endpoint.h"
#include "host/cm/netns.h"
#include "host/cm/port_space.h"
#include "host/cm/queries.h"
#include "host/cm/route.h"
#include "host/nic/control/address.h"

/*
 * The kernel's default limit is also 1024, but a sysctl raises that. A program that starts
 * thousands of connections at once needs the backlog that it asks for, or the last requests time
 * out.
 */
#define DEFAULT_BACKLOG 1024
#define MAX_BACKLOG 32768
/* With this many unread events, a channel refuses to resolve an address or join a group. */
#define MAX_WAITING_EVENTS 65536
#define MAX_RETRIES 7
#define MAX_ACK_TIMEOUT 31

struct cm_call {
    struct cm_channel *channel;
    const struct cm_request *request;
    const union cm_arguments *in;
    struct cm_reply *reply;
    struct cm_id *id; /* The id that the command names, or NULL if the table below says NO_ID. */
    uint64_t now_ns;
    /* The members below are for binding and resolving. */
    struct cm_addr source, destination;
    struct cm_route route;
};

static int create_id(const struct cm_call *call)
{
    const struct rdma_ucm_create_id *in = &call->in->create_id;
    uint8_t qp_type = in->ps == RDMA_PS_TCP ? IBV_QPT_RC : IBV_QPT_UD;

    if (in->ps == RDMA_PS_IB)
        qp_type = in->qp_type;
    else if (in->ps != RDMA_PS_TCP && in->ps != RDMA_PS_UDP && in->ps != RDMA_PS_IPOIB)
        return -EINVAL;
    if (qp_type != IBV_QPT_RC && qp_type != IBV_QPT_UC && qp_type != IBV_QPT_UD)
        return -EINVAL;

    struct cm_id *id = cm_id_create(call->channel, in->ps, qp_type);
    if (!id)
        return -ENOMEM;
    id->uid = in->uid;
    list_append(&call->channel->ids, &id->link);
    call->reply->out.id = id->handle;
    return 0;
}

static int destroy_id(const struct cm_call *call)
{
    call->reply->out.events_reported = call->id->events_reported;
    cm_destroy_id(call->id, call->now_ns);
    return 0;
}

static int bind_ip(const struct cm_call *call)
{
    if (call->id->stage != CM_STAGE_NEW || call->source.family == AF_UNSPEC)
        return -EINVAL;
    return cm_port_space_bind(call->id, &call->source);
}

static int post_event(struct cm_id *id, enum ucm_event type, int status)
{
    return cm_event_add(id, type, status) ? 0 : -ENOMEM;
}

/*
 * Sets the id's device and source address for a destination on another host. Returns false if no
 * device reaches the destination from the id's address.
 */
static bool route_remotely(struct cm_id *id, const struct cm_addr *destination)
{
    const struct device_description *device = address_device_toward(id->device, &destination->ip);
    struct cm_addr source = id->source;

    if (!device || cm_channel_port_is_down(id->channel, device) ||
        (!cm_addr_is_any(&source) && !gid_equals(&device->address.ip, &source.ip)))
        return false;
    memcpy(&source.ip, &device->address.ip, sizeof(source.ip));
    source.scope = device->address.scope;
    id->device = device;
    cm_id_set_source(id, &source);
    id->destination = *destination;
    cm_remote_attach(id, address_link(device));
    return true;
}

static void route_locally(struct cm_id *id, const struct cm_addr *destination,
                          const struct cm_route *route)
{
    struct cm_addr loopback = cm_addr_loopback(destination->family, destination->port);
    struct cm_addr source = id->source;

    id->destination = cm_addr_is_any(destination) ? loopback : *destination;
    id->destination_netns = route->netns;
    id->seen_source = route->seen_source;
    if (cm_addr_is_any(&source)) {
        source.ip = route->source.ip;
        source.scope = id->destination.scope;
    }
    cm_id_set_source(id, &source);
}

static bool apply_route(struct cm_id *id, const struct cm_addr *destination,
                        const struct cm_route *route)
{
    if (id->vport.network)
        return !cm_channel_port_is_down(id->channel, id->device) &&
               cm_endpoint_route(id, destination);
    if (route->kind != CM_ROUTE_LOCAL)
        return route->kind == CM_ROUTE_REMOTE && route_remotely(id, destination);
    route_locally(id, destination, route);
    return !cm_channel_port_is_down(id->channel, id->device);
}

static int resolve_ip(const struct cm_call *call)
{
    struct cm_id *id = call->id;
    struct cm_addr destination = call->destination;
    struct cm_addr source = id->stage == CM_STAGE_NEW ? call->source : id->source;

    if (source.family == AF_UNSPEC)
        source = cm_addr_any(destination.family);
    if (id->stage > CM_STAGE_BOUND || !destination.family || source.family != destination.family)
        return -EINVAL;
    if (call->channel->event_count >= MAX_WAITING_EVENTS || !cm_channel_has_room(call->channel))
        return -ENOBUFS;

    int error = id->stage == CM_STAGE_NEW ? cm_port_space_bind(id, &source) : 0;
    if (error)
        return error;
    if (!apply_route(id, &destination, &call->route))
        return post_event(id, UCM_ADDR_ERROR, -EHOSTUNREACH);
    id->end.service = cm_port_space_service_of(id);
    id->stage = CM_STAGE_ADDRESS_RESOLVED;
    return post_event(id, UCM_ADDR_RESOLVED, 0);
}

static int resolve_route(const struct cm_call *call)
{
    if (call->id->stage != CM_STAGE_ADDRESS_RESOLVED)
        return -EINVAL;
    call->id->stage = CM_STAGE_ROUTE_RESOLVED;
    return post_event(call->id, UCM_ROUTE_RESOLVED, 0);
}

static int query_route(const struct cm_call *call)
{
    cm_query_route(call->id, &call->reply->out.route);
    return 0;
}

static int init_qp_attr(const struct cm_call *call)
{
    return cm_query_qp(call->id, call->in->init_qp_attr.qp_state, &call->reply->out.qp);
}

static int start_listening(const struct cm_call *call)
{
    struct cm_id *id = call->id;
    struct cm_addr any = cm_addr_any(AF_INET);
    uint32_t backlog = call->in->listen.backlog;

    if (id->stage > CM_STAGE_BOUND)
        return -EINVAL;

    int error =
        id->stage == CM_STAGE_NEW ? cm_port_space_bind(id, &any) : cm_port_space_check_listener(id);
    if (error)
        return error;
    id->backlog = backlog ? min_u64(backlog, MAX_BACKLOG) : DEFAULT_BACKLOG;
    id->stage = CM_STAGE_LISTENING;
    return 0;
}

/* Delivers the output of a call on the id's state machine, and returns `error`. */
static int deliver_output(const struct cm_call *call, int error, const struct cm_output *output)
{
    cm_deliver(call->id, output, call->now_ns);
    return error;
}

/*
 * Connects or accepts with the program's parameters. On an error the old parameters are restored.
 */
static int send_with_parameters(const struct cm_call *call, const struct rdma_ucm_conn_param *given,
                                const struct rdma_ucm_ece *ece,
                                __typeof__(cm_connect) *send_message)
{
    struct cm_end *end = &call->id->end;
    struct cm_parameters previous = end->local;
    struct cm_output output;

    end->local.qpn = given->qp_num & QPN_MASK;
    end->local.has_srq = given->srq;
    end->local.has_flow_control = given->flow_control;
    end->local.responder_resources = given->responder_resources;
    end->local.initiator_depth = given->initiator_depth;
    end->local.retry_count = min_u64(given->retry_count, MAX_RETRIES);
    end->local.rnr_retry_count = min_u64(given->rnr_retry_count, MAX_RETRIES);
    end->local.ece_vendor = ece->vendor_id;
    end->local.ece_options = ece->attr_mod;

    int error = send_message(end, (struct cm_private){given->private_data, given->private_data_len},
                             call->now_ns, &output);
    if (error)
        end->local = previous;
    return deliver_output(call, error, &output);
}

static int start_connecting(const struct cm_call *call)
{
    const struct rdma_ucm_connect *in = &call->in->connect;

    if (call->id->stage != CM_STAGE_ROUTE_RESOLVED || !in->conn_param.valid)
        return -EINVAL;
    if (!cm_endpoint_allows(call->id, &call->id->destination.ip, call->id->destination.port, false))
        return -EACCES;
    return send_with_parameters(call, &in->conn_param, &in->ece, cm_connect);
}

/* Without parameters, an accept is the active end's confirmation of a REP, which sends the RTU. */
static int accept_peer(const struct cm_call *call)
{
    const struct rdma_ucm_accept *in = &call->in->accept;
    struct cm_id *id = call->id;
    struct cm_output output;

    if (!in->conn_param.valid)
        return deliver_output(call, cm_confirm(&id->end, &output), &output);
    if (id->end.state == CM_REQ_RECEIVED)
        id->uid = in->uid;
    return send_with_parameters(call, &in->conn_param, &in->ece, cm_accept);
}

static int reject_peer(const struct cm_call *call)
{
    const struct rdma_ucm_reject *in = &call->in->reject;
    struct cm_private private = {in->private_data, in->private_data_len};
    enum cm_status reason = in->reason ? in->reason : CM_REJ_CONSUMER;
    struct cm_output output;

    if (reason != CM_REJ_CONSUMER && reason != CM_REJ_VENDOR_OPTION)
        return -EINVAL;
    return deliver_output(call, cm_reject(&call->id->end, reason, private, &output), &output);
}

static int disconnect(const struct cm_call *call)
{
    struct cm_output output;

    return deliver_output(call, cm_disconnect(&call->id->end, call->now_ns, &output), &output);
}

static int notify(const struct cm_call *call)
{
    struct cm_output output;

    if (call->in->notify.event != IBV_EVENT_COMM_EST)
        return -EINVAL;
    return deliver_output(call, cm_notify(&call->id->end, &output), &output);
}

static int get_event(const struct cm_call *call)
{
    if (list_is_empty(&call->channel->events))
        return -EAGAIN;

    struct cm_queued_event *event =
        list_first(&call->channel->events, struct cm_queued_event, link);
    call->reply->out.event = event->contents;
    event->id->events_reported++;
    if (event->group)
        event->group->events_reported++;
    if (event->request) {
        list_append(&call->channel->ids, &event->request->link);
        event->id->backlog++;
    }
    cm_event_free(event);
    return 0;
}

static int set_option(const struct cm_call *call)
{
    const struct rdma_ucm_set_option *in = &call->in->set_option;
    struct cm_id *id = call->id;
    uint8_t byte = call->request->option.byte;
    bool is_on = call->request->option.number;

    if (in->level != RDMA_OPTION_ID)
        return -ENOSYS;
    switch (in->optname) {
    case RDMA_OPTION_ID_TOS:
        if (in->optlen != sizeof(byte))
            return -EINVAL;
        id->has_traffic_class = true;
        id->end.local.traffic_class = byte;
        return 0;
    case RDMA_OPTION_ID_ACK_TIMEOUT:
        if (in->optlen != sizeof(byte) || id->qp_type != IBV_QPT_RC)
            return -EINVAL;
        id->has_ack_timeout = true;
        id->end.local.ack_timeout = min_u64(byte, MAX_ACK_TIMEOUT);
        return 0;
    case RDMA_OPTION_ID_REUSEADDR:
        if (in->optlen != sizeof(int) ||
            (is_on ? id->stage == CM_STAGE_LISTENING : id->stage != CM_STAGE_NEW))
            return -EINVAL;
        id->reuses_address = is_on;
        return 0;
    case RDMA_OPTION_ID_AFONLY:
        if (in->optlen != sizeof(int) || id->stage > CM_STAGE_BOUND)
            return -EINVAL;
        id->is_dual_stack = !is_on;
        return 0;
    default:
        return -ENOSYS;
    }
}

/*
 * A join succeeds at once, because RoCE has no subnet administrator to ask. A QP becomes a member
 * when the program attaches it to the group.
 */
static int join_group(const struct cm_call *call)
{
    struct table *groups = &call->channel->manager->groups;
    struct cm_id *id = call->id;
    struct cm_addr address;
    uint32_t handle;

    if (cm_addr_read(&address, &call->in->join.addr) || !cm_addr_is_multicast(&address) ||
        !id->end.is_datagram || cm_addr_is_any(&id->source) ||
        (id->stage != CM_STAGE_BOUND && id->stage != CM_STAGE_ADDRESS_RESOLVED))
        return -EINVAL;
    if (call->channel->event_count >= MAX_WAITING_EVENTS || !cm_channel_has_room(call->channel))
        return -ENOBUFS;

    struct cm_group *group = table_find_free(groups, &handle) ? NULL : malloc(sizeof(*group));
    struct cm_queued_event *event = group ? cm_event_add(id, UCM_MULTICAST_JOIN, 0) : NULL;
    if (!event) {
        free(group);
        return -ENOMEM;
    }
    *group = (struct cm_group){.id = id, .handle = handle};
    list_append(&id->groups, &group->link);
    table_put(groups, handle, group);
    cm_channel_charge(id->channel, 1);

    struct cm_parameters sender = id->end.local;
    cm_id_choose_gid(id, address.family, sender.gid);
    event->group = group;
    event->contents.uid = call->in->join.uid;
    event->contents.id = call->reply->out.id = handle;
    event->contents.param.ud.qp_num = MULTICAST_QPN;
    event->contents.param.ud.qkey = sender.qkey;
    event->contents.param.ud.ah_attr = address_path(id->device, &sender, address.ip.s6_addr);
    return 0;
}

static int leave_group(const struct cm_call *call)
{
    struct cm_group *group = table_get(&call->channel->manager->groups, call->in->destroy_id.id);

    if (!group || group->id->channel != call->channel)
        return -ENOENT;
    call->reply->out.events_reported = group->events_reported;
    cm_destroy_group(group);
    return 0;
}

/*
 * The command names the source channel by a descriptor of the client, which the daemon cannot
 * resolve. So the id may come from any channel with the same user, container, account and port
 * space.
 */
static int migrate_id(const struct cm_call *call)
{
    struct cm_id *id = table_get(&call->channel->manager->ids, call->in->migrate_id.id);

    if (!id || !owner_covers(call->channel->owner, id->channel->owner) ||
        !cm_netns_have_same_owner(id->channel->netns, call->channel->netns) ||
        !list_is_linked(&id->link) || id->netns != call->channel->netns->cookie ||
        !vport_equals(&id->vport, call->channel->vport))
        return -ENOENT;

    struct cm_channel *source = id->channel;
    cm_id_move(id, call->channel);
    call->reply->stale_source_tokens = cm_channel_update_tokens(source, false);
    call->reply->out.events_reported = id->events_reported;
    return 0;
}

#define NO_ID (-1)
#define ID_IN(arguments) ((int)offsetof(struct rdma_ucm_##arguments, id))

/*
 * The missing commands are for AF_IB addresses. librdmacm tries one of them, and then uses only the
 * IP commands.
 */
static const struct {
    int (*run)(const struct cm_call *call);
    int id_offset;
} commands[] = {
    [RDMA_USER_CM_CMD_CREATE_ID] = {create_id, NO_ID},
    [RDMA_USER_CM_CMD_DESTROY_ID] = {destroy_id, ID_IN(destroy_id)},
    [RDMA_USER_CM_CMD_BIND_IP] = {bind_ip, ID_IN(bind_ip)},
    [RDMA_USER_CM_CMD_RESOLVE_IP] = {resolve_ip, ID_IN(resolve_ip)},
    [RDMA_USER_CM_CMD_RESOLVE_ROUTE] = {resolve_route, ID_IN(resolve_route)},
    [RDMA_USER_CM_CMD_QUERY_ROUTE] = {query_route, ID_IN(query)},
    [RDMA_USER_CM_CMD_CONNECT] = {start_connecting, ID_IN(connect)},
    [RDMA_USER_CM_CMD_LISTEN] = {start_listening, ID_IN(listen)},
    [RDMA_USER_CM_CMD_ACCEPT] = {accept_peer, ID_IN(accept)},
    [RDMA_USER_CM_CMD_REJECT] = {reject_peer, ID_IN(reject)},
    [RDMA_USER_CM_CMD_DISCONNECT] = {disconnect, ID_IN(disconnect)},
    [RDMA_USER_CM_CMD_INIT_QP_ATTR] = {init_qp_attr, ID_IN(init_qp_attr)},
    [RDMA_USER_CM_CMD_GET_EVENT] = {get_event, NO_ID},
    [RDMA_USER_CM_CMD_SET_OPTION] = {set_option, ID_IN(set_option)},
    [RDMA_USER_CM_CMD_NOTIFY] = {notify, ID_IN(notify)},
    [RDMA_USER_CM_CMD_JOIN_IP_MCAST] = {join_group, ID_IN(join_ip_mcast)},
    [RDMA_USER_CM_CMD_LEAVE_MCAST] = {leave_group, NO_ID},
    [RDMA_USER_CM_CMD_MIGRATE_ID] = {migrate_id, NO_ID},
};

/*
 * The lock is dropped for the search, during which only this thread could change the id. An id in
 * the wrong state gets no route, and resolve_ip() then refuses it.
 */
static void find_route(struct cm_call *call)
{
    struct cm_manager *manager = call->channel->manager;

    pthread_mutex_lock(&manager->lock);

    const struct cm_id *id = cm_id_find(call->channel, call->in->resolve_ip.id);
    bool may_resolve = id && id->stage <= CM_STAGE_BOUND && call->destination.family;
    struct cm_addr source = id && id->stage == CM_STAGE_BOUND ? id->source : call->source;
    pthread_mutex_unlock(&manager->lock);
    if (may_resolve && (!source.family || source.family == call->destination.family))
        call->route = cm_route_find(call->channel, &source, &call->destination);
}

/* Queries of the kernel's addresses and routes can block, so they precede the command's lock. */
static int read_addresses(struct cm_call *call)
{
    bool resolves = call->request->command == RDMA_USER_CM_CMD_RESOLVE_IP;
    int error = 0;

    if (call->request->command == RDMA_USER_CM_CMD_BIND_IP) {
        error = cm_addr_read(&call->source, &call->in->bind_ip.addr);
    } else if (resolves) {
        error = cm_addr_read(&call->source, &call->in->resolve_ip.src_addr);
        if (!error)
            error = cm_addr_read(&call->destination, &call->in->resolve_ip.dst_addr);
    }
    if (error)
        return error;
    if (call->channel->vport->network)
        return cm_endpoint_map_address(call->channel->vport, &call->source) ? 0 : -EADDRNOTAVAIL;
    if (!cm_route_is_source(call->channel, &call->source))
        return -EADDRNOTAVAIL;
    if (resolves)
        find_route(call);
    return 0;
}

static int dispatch(struct cm_call *call)
{
    uint32_t command = call->request->command, handle;

    if (command >= ARRAY_SIZE(commands) || !commands[command].run)
        return -ENOSYS;
    if (commands[command].id_offset != NO_ID) {
        memcpy(&handle, (const char *)call->in + commands[command].id_offset, sizeof(handle));
        call->id = cm_id_find(call->channel, handle);
        if (!call->id)
            return -ENOENT;
    }
    return commands[command].run(call);
}

static void register_qp(struct cm_channel *channel, const struct cm_request *request)
{
    const union cm_arguments *in = &request->in;

    if (request->command == RDMA_USER_CM_CMD_CONNECT)
        cm_endpoint_register_qp(channel, in->connect.id, in->connect.conn_param.qp_num & QPN_MASK);
    else if (request->command == RDMA_USER_CM_CMD_ACCEPT && in->accept.conn_param.valid)
        cm_endpoint_register_qp(channel, in->accept.id, in->accept.conn_param.qp_num & QPN_MASK);
}

void cm_execute(struct cm_channel *channel, const struct cm_request *request,
                struct cm_reply *reply)
{
    struct cm_call call = {
        .channel = channel, .request = request, .in = &request->in, .reply = reply};

    reply->error = read_addresses(&call);
    if (reply->error)
        return;
    if (channel->vport->network)
        register_qp(channel, request);
    pthread_mutex_lock(&channel->manager->lock);
    call.now_ns = clock_now_ns();
    reply->error = dispatch(&call);
    /* Reading an event always replaces the token, so that the next event wakes another thread. */
    reply->stale_tokens =
        cm_channel_update_tokens(channel, request->command == RDMA_USER_CM_CMD_GET_EVENT);
    pthread_mutex_unlock(&channel->manager->lock);
}
