#include "host/cm/delivery.h"

#include <errno.h>
#include <stdlib.h>

#include "host/cm/port_space.h"
#include "host/nic/control/address.h"

/* Timers may fire this late, which bounds how often a channel's ids are scanned under the lock. */
#define TIMER_SLACK_NS (50 * MILLISECOND)

/* While its port is down, an id neither sends nor receives, and both ends go on retransmitting. */
static bool is_cut_off(const struct cm_id *id)
{
    return cm_channel_port_is_down(id->channel, id->device);
}

static void describe_connection(const struct cm_message *message, struct rdma_ucm_conn_param *to)
{
    const struct cm_parameters *theirs = &message->parameters;

    to->private_data_len = cm_private_size(message->type);
    memcpy(to->private_data, message->private_data, to->private_data_len);
    if (message->type != CM_REQ && message->type != CM_REP)
        return;
    to->qp_num = theirs->qpn;
    to->srq = theirs->has_srq;
    /* Swapped, as in the kernel: the event gives the values from the receiver's point of view. */
    to->responder_resources = theirs->initiator_depth;
    to->initiator_depth = theirs->responder_resources;
    to->flow_control = theirs->has_flow_control;
    to->retry_count = message->type == CM_REQ ? theirs->retry_count : 0;
    to->rnr_retry_count = theirs->rnr_retry_count;
}

static void describe_service(const struct cm_id *id, const struct cm_message *message,
                             struct rdma_ucm_ud_param *to)
{
    to->private_data_len = cm_private_size(message->type);
    memcpy(to->private_data, message->private_data, to->private_data_len);
    if (message->type != CM_SIDR_REP || message->status != CM_SIDR_SUCCESS)
        return;
    to->qp_num = message->parameters.qpn;
    to->qkey = message->parameters.qkey;
    to->ah_attr = address_path(id->device, &id->end.local, message->parameters.gid);
}

static void describe(const struct cm_id *id, const struct cm_message *message,
                     struct rdma_ucm_event_resp *to)
{
    to->status = message->status;
    to->ece.vendor_id = message->parameters.ece_vendor;
    to->ece.attr_mod = message->parameters.ece_options;
    if (id->end.is_datagram)
        describe_service(id, message, &to->param.ud);
    else
        describe_connection(message, &to->param.conn);
}

/*
 * Queues an event, and updates the channel's deadline. `cause` is the message that caused the
 * event, or NULL.
 */
static void post_event(struct cm_id *id, enum cm_event what, const struct cm_message *cause)
{
    static const enum ucm_event types[] = {
        [CM_EVENT_REPLY] = UCM_CONNECT_RESPONSE,    [CM_EVENT_ESTABLISHED] = UCM_ESTABLISHED,
        [CM_EVENT_REJECTED] = UCM_REJECTED,         [CM_EVENT_UNREACHABLE] = UCM_UNREACHABLE,
        [CM_EVENT_DISCONNECTED] = UCM_DISCONNECTED, [CM_EVENT_TIME_WAIT_EXIT] = UCM_TIMEWAIT_EXIT,
    };
    bool is_failure = what == CM_EVENT_UNREACHABLE || what == CM_EVENT_DISCONNECTED;

    id->channel->deadline_ns = min_u64(id->channel->deadline_ns, id->end.deadline_ns);
    /*
     * An id has no uid until its request is accepted. As with the kernel, the program learns that
     * such a request was withdrawn only when accepting it fails.
     */
    if (what == CM_NO_EVENT || !id->uid)
        return;

    struct cm_queued_event *event = cm_event_add(id, types[what], is_failure ? -ETIMEDOUT : 0);
    if (event && cause)
        describe(id, cause, &event->contents);
}

/*
 * Creates the passive id for a request, and queues the listener's event. Returns NULL if the
 * backlog is full or memory is short. The request is then dropped, and its sender retries.
 */
static struct cm_id *create_passive_id(struct cm_id *listener, const struct cm_message *request,
                                       uint64_t now_ns)
{
    if (!listener->backlog)
        return NULL;

    struct cm_id *id = cm_id_create(listener->channel, listener->port_space, listener->qp_type);
    if (!id)
        return NULL;

    struct cm_queued_event *event = cm_event_add(listener, UCM_CONNECT_REQUEST, 0);
    if (!event) {
        cm_id_free(id);
        return NULL;
    }

    struct cm_output output;
    struct cm_parameters *ours = &id->end.local;
    const struct cm_parameters *theirs = &request->parameters;
    cm_receive(&id->end, request, now_ns, &output);
    id->stage = CM_STAGE_ROUTE_RESOLVED;
    id->device = listener->device;
    ours->responder_resources = theirs->initiator_depth;
    ours->initiator_depth = theirs->responder_resources;
    ours->traffic_class =
        (listener->has_traffic_class ? &listener->end.local : theirs)->traffic_class;
    ours->ack_timeout = (listener->has_ack_timeout ? &listener->end.local : theirs)->ack_timeout;

    listener->backlog--;
    event->request = id;
    event->contents.id = id->handle;
    describe(id, request, &event->contents);
    return id;
}

static void deliver_local_request(struct cm_id *listener, struct cm_id *caller,
                                  const struct cm_message *request, uint64_t now_ns)
{
    const struct device_description *addressed =
        listener->vport.network ? NULL
                                : address_device_at(listener->device, &caller->destination.ip);

    if (cm_channel_port_is_down(listener->channel, addressed ? addressed : listener->device))
        return;

    struct cm_id *id = create_passive_id(listener, request, now_ns);
    if (!id)
        return;
    cm_id_set_source(id, &caller->destination);
    id->destination = caller->source;
    if (caller->seen_source.family) {
        id->destination.ip = caller->seen_source.ip;
        id->destination.scope = id->source.scope = caller->seen_source.scope;
    }
    id->peer = caller;
    caller->peer = id;
}

void cm_deliver_remote_request(struct cm_id *listener, const struct cm_arrival *arrival,
                               uint64_t now_ns)
{
    const struct cm_message *request = &arrival->message;
    const struct device_description *device =
        arrival->vport.network ? listener->device
                               : address_device_on(listener->device, arrival->link);
    uint8_t mtu = request->parameters.mtu, largest_mtu = cm_mtu_code(device, &listener->vport);
    uint32_t scope = arrival->link->socket.address.scope;

    if (cm_channel_port_is_down(listener->channel, device))
        return;
    if (request->type == CM_REQ && (mtu < IBV_MTU_256 || mtu > largest_mtu)) {
        struct cm_output refusal;

        cm_refuse_mtu(request, largest_mtu, &refusal);
        cm_remote_reply(arrival, &refusal.message);
        return;
    }

    struct cm_id *id = create_passive_id(listener, request, now_ns);
    if (!id)
        return;

    struct cm_addr source = cm_addr_of_gid(request->service.gid, listener->source.port, scope);
    id->device = device;
    cm_id_set_source(id, &source);
    id->destination = cm_addr_of_gid(request->parameters.gid, request->service.caller_port, scope);
    if (request->type == CM_REQ)
        id->end.local.mtu = mtu;
    cm_remote_attach(id, arrival->link);
}

/*
 * Returns whether a request is still in its first tries, during which a missing listener is no
 * reason to reject it. Programs such as perftest connect just as their peer starts to listen, and
 * rely on hardware being slow to set up a connection.
 */
static bool is_early(const struct cm_end *end)
{
    return end->state == CM_REQ_SENT &&
           (end->tries_left == CM_TRIES - 1 || end->gap_ns < CM_RETRY_NS);
}

void cm_deliver_remote(struct cm_id *id, const struct cm_message *message, uint64_t now_ns)
{
    struct cm_output output;

    if (is_cut_off(id) || (message->type == CM_REJ && message->status == CM_REJ_INVALID_SERVICE &&
                           is_early(&id->end)))
        return;
    cm_receive(&id->end, message, now_ns, &output);
    post_event(id, output.event, message);
    cm_remote_send(id, &output.message);
}

/*
 * Delivers a message to the id's local peer, or a first request to a listener. `output` gets the
 * reply.
 */
static void deliver_locally(struct cm_id *from, const struct cm_message *message, uint64_t now_ns,
                            struct cm_output *output)
{
    struct cm_id *to = from->peer;

    *output = (struct cm_output){0};
    if (to && is_cut_off(to))
        return;
    if (to) {
        cm_receive(&to->end, message, now_ns, output);
        post_event(to, output->event, message);
        return;
    }

    struct cm_id *listener = cm_is_request(message) ? cm_port_space_find_listener(from) : NULL;
    if (listener)
        deliver_local_request(listener, from, message, now_ns);
    else if (!is_early(&from->end))
        cm_receive_stray(message, output);
}

void cm_deliver(struct cm_id *id, const struct cm_output *output, uint64_t now_ns)
{
    struct cm_output reply, final;

    post_event(id, output->event, NULL);
    if (is_cut_off(id))
        return;
    if (id->remote_link)
        cm_remote_send(id, &output->message);
    if (id->remote_link || output->message.type == CM_NO_MESSAGE)
        return;
    deliver_locally(id, &output->message, now_ns, &reply);
    if (reply.message.type == CM_NO_MESSAGE)
        return;
    /* Both ends are reachable now, so any reply to this reply is not needed. */
    cm_receive(&id->end, &reply.message, now_ns, &final);
    post_event(id, final.event, &reply.message);
}

void cm_deliver_overdue(struct cm_channel *channel, uint64_t now_ns)
{
    if (now_ns < channel->deadline_ns)
        return;
    channel->deadline_ns = NEVER;
    list_for_each (id, &channel->ids, struct cm_id, link) {
        struct cm_output output;

        cm_expire(&id->end, now_ns, &output);
        cm_deliver(id, &output, now_ns);
    }
    channel->deadline_ns = max_u64(channel->deadline_ns, now_ns + TIMER_SLACK_NS);
}

uint64_t cm_deliver_lingering(struct cm_manager *manager, uint64_t now_ns)
{
    struct cm_channel *lingering = &manager->lingering;

    cm_deliver_overdue(lingering, now_ns);
    list_for_each (id, &lingering->ids, struct cm_id, link) {
        if (now_ns < id->linger_until_ns)
            return min_u64(lingering->deadline_ns, id->linger_until_ns);
        cm_id_free(id);
    }
    return NEVER;
}

void cm_destroy_group(struct cm_group *group)
{
    struct cm_channel *channel = group->id->channel;

    if (!group->events_reported) {
        list_for_each (event, &channel->events, struct cm_queued_event, link) {
            if (event->group == group)
                cm_event_free(event);
        }
    }
    table_remove(&channel->manager->groups, group->handle);
    cm_channel_charge(channel, -1);
    list_remove(&group->link);
    free(group);
}

static void abandon_connection(struct cm_id *id, uint64_t now_ns)
{
    struct cm_output output;

    cm_abandon(&id->end, now_ns, &output);
    cm_deliver(id, &output, now_ns);
}

/*
 * An id with a remote peer lingers: its last message may need retransmitting, and a late duplicate
 * of the peer's request must not look like a new request.
 */
static void free_or_linger(struct cm_id *id, uint64_t now_ns)
{
    if (id->remote_link && (id->end.is_passive || id->end.last.type != CM_NO_MESSAGE))
        cm_id_linger(id, now_ns);
    else
        cm_id_free(id);
}

/* Frees the id's queued events. Connection requests that the program has not read are rejected. */
static void drop_events(struct cm_id *id, uint64_t now_ns)
{
    struct list *link = id->channel->events.next;

    while (id->events_waiting) {
        struct cm_queued_event *event = container_of(link, struct cm_queued_event, link);

        if (event->id == id && event->request) {
            abandon_connection(event->request, now_ns);
            free_or_linger(event->request, now_ns);
        }
        link = link->next;
        if (event->id == id)
            cm_event_free(event);
    }
}

void cm_destroy_id(struct cm_id *id, uint64_t now_ns)
{
    cm_port_space_release(id);
    abandon_connection(id, now_ns);
    drop_events(id, now_ns);
    list_for_each (group, &id->groups, struct cm_group, link)
        cm_destroy_group(group);
    free_or_linger(id, now_ns);
}
