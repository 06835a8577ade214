#include "host/nic/wire/wire.h"

#include <errno.h>
#include <stdlib.h>

#include "params/marking.h"

static void on_pause_timer(struct timer *pause_timer)
{
    job_wake(container_of(pause_timer, struct tx_state, pause_timer)->waiter.job);
}

static void tx_state_init(struct tx_state *tx, struct qp *qp)
{
    waiter_init(&tx->waiter, &qp->job);
    tx->pause_timer.fire = on_pause_timer;
}

void wire_init(struct wire *wire, struct qp *qp, struct path *path, union ibv_gid host)
{
    const struct vport *vport = &qp->context->vport;

    *wire = (struct wire){.qp = qp,
                          .link = qp->context->tenant->port->link,
                          .path = path,
                          .host = host,
                          .prefix_bytes = vport->network ? vxlan_prefix_size(&vport->address) : 0};
    list_init(&wire->rx_requests);
    list_init(&wire->rx_responses);
    tx_state_init(&wire->requester.tx, qp);
    tx_state_init(&wire->responder.tx, qp);
    dma_queue_init(&wire->responder.dma, &qp->job, &qp->context->memory);
}

int wire_open(struct qp *qp, const union ibv_gid *peer, struct wire **opened)
{
    struct wire *wire = malloc(sizeof(*wire));
    struct path *path;
    int error = wire ? path_get(qp->context->tenant, peer, &path) : -ENOMEM;

    if (error) {
        free(wire);
        return error;
    }
    wire_init(wire, qp, path, peer ? *peer : (union ibv_gid){0});
    *opened = wire;
    return 0;
}

void wire_close(struct wire *wire)
{
    if (wire)
        path_put(wire->path);
    free(wire);
}

void wire_set_tunnel(struct qp *qp, const struct net_location *peer)
{
    struct wire *wire = qp->wire;
    const struct vport *vport = &qp->context->vport;
    const struct ibv_global_route *route = &qp->attributes.ah_attr.grh;

    wire->av = link_tunnel_av(wire->link, &peer->host, route->traffic_class,
                              vport_tunnel(vport, &qp->acl.path, &peer->address, route->hop_limit));
    wire->is_unreachable = !wire->av.port || !link_reaches(wire->link, &peer->host);
    wire->is_through_gateway = peer->is_physical;
}

static void recharge_packets(struct list *rx_packets, struct port_tenant *tenant)
{
    list_for_each (rx_packet, rx_packets, struct rx_packet, link) {
        rx_packet->tenant->backlog.packets--;
        rx_packet->tenant = tenant;
        tenant->backlog.packets++;
    }
}

/* Such a QP sends no requests, so only its responder can be waiting for the path. */
void wire_change_tenant(struct qp *qp, struct path **path)
{
    struct wire *wire = qp->wire;
    struct path *old = wire->path;

    tx_socket_dequeue(&old->tx_socket, &wire->responder.tx.waiter);
    recharge_packets(&wire->rx_requests, qp->context->tenant);
    recharge_packets(&wire->rx_responses, qp->context->tenant);
    wire->responder.dma.owner = &qp->context->memory;
    wire->path = *path;
    *path = old;
}

static void add_to_outbox(struct qp *qp, const struct address_vector *av,
                          const struct packet *packet)
{
    struct wire *wire = qp->wire;

    outbox_add(&wire->link->outbox, qp_hook(qp), &wire->path->tx_socket.socket, av, packet);
}

static bool forward_outbound(const struct packet_in_transit *transit)
{
    memcpy(wire_payload(transit->qp, &transit->packet), transit->bytes, transit->size);
    add_to_outbox(transit->qp, &transit->av, &transit->packet);
    return true;
}

static void flush_outbox(struct qp *qp)
{
    outbox_flush(&qp->wire->link->outbox);
}

static void emit_with_faults(struct qp *qp, const struct address_vector *av,
                             const struct packet *packet)
{
    uint8_t payload[PACKET_MAX_PAYLOAD];
    struct packet_in_transit transit = {qp,      forward_outbound, flush_outbox, *av,
                                        *packet, payload,          packet->size};

    transit.packet.payload = memcpy(payload, wire_payload(qp, packet), packet->size);
    packet_hook_apply(qp_hook(qp), &transit, packet_hook_choose_action(qp_hook(qp), NULL));
}

void wire_emit_to(struct qp *qp, const struct address_vector *av, const struct packet *packet)
{
    struct wire *wire = qp->wire;
    const struct port_tenant *tenant = qp->context->tenant;

    if (unlikely(wire->is_unreachable || tenant->faults.port_is_down)) {
        wire->link->counters.unsent_packets++;
        return;
    }
    if (likely(!packet_hook_has_faults(&tenant->hook)))
        add_to_outbox(qp, av, packet);
    else
        emit_with_faults(qp, av, packet);
    throttle_take(&wire->path->throttle, link_packet_cost(packet->size),
                  qp->context->engine->now_ns);
}

void wire_emit(struct qp *qp, struct packet *packet)
{
    struct address_vector av = qp->wire->av;

    /* The account's limits on marking may have changed since the QP was connected. */
    av.traffic_class =
        marking_clamp_traffic_class(&qp->context->tenant->account->terms, av.traffic_class);
    packet->transport = transport_peer_type(qp->type);
    packet->qpn = qp->attributes.dest_qp_num;
    wire_emit_to(qp, &av, packet);
}

enum verdict wire_gather(struct qp *qp, struct tx_state *tx, const struct packet *packet,
                         uint32_t offset, wire_payload_source *source)
{
    uint8_t *payload = wire_payload(qp, packet);
    uint32_t gathered = tx->partial_bytes;

    if (unlikely(gathered))
        memcpy(payload, tx->partial_payload, gathered);
    tx->partial_bytes = 0;
    while (gathered < packet->size) {
        uint32_t size = packet->size - gathered;
        enum verdict verdict = source(qp, offset + gathered, payload + gathered, &size);

        if (unlikely(verdict != VERDICT_DONE)) {
            memcpy(tx->partial_payload, payload, gathered);
            tx->partial_bytes = gathered;
            return verdict;
        }
        gathered += size;
    }
    return VERDICT_DONE;
}

/*
 * Returns whether `ready_ns` has come. If it is a time in the future, sets the timer for that time.
 */
static bool is_due(struct qp *qp, struct tx_state *tx, uint64_t ready_ns)
{
    struct engine *engine = qp->context->engine;

    if (ready_ns > engine->now_ns && ready_ns != NEVER)
        timer_set(&engine->timers, &tx->pause_timer, ready_ns);
    return ready_ns <= engine->now_ns;
}

bool wire_passes_throttle(struct qp *qp, struct tx_state *tx)
{
    return is_due(qp, tx, qp->wire->path->throttle.bucket.ready_ns);
}

bool wire_passes_tx_socket(struct qp *qp, struct tx_state *tx, uint32_t payload_size)
{
    struct wire *wire = qp->wire;

    tx->waiter.cost_bytes = link_packet_cost(payload_size);
    tx->is_blocked =
        !is_due(qp, tx,
                tx_socket_acquire(&wire->path->tx_socket, &tx->waiter, &wire->link->outbox,
                                  wire_wants_low_delay(qp), qp->context->engine->now_ns)) ||
        !wire_passes_throttle(qp, tx);
    return !tx->is_blocked;
}

bool wire_wants_low_delay(const struct qp *qp)
{
    return port_has_other_sensitive_tenant(qp->context->tenant);
}
