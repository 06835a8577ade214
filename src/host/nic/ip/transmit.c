#include "host/nic/ip/transmit.h"

#include "host/nic/ip/admission.h"
#include "host/nic/ip/delivery.h"
#include "host/nic/overlay/replication.h"
#include "params/marking.h"

enum step {
    STEP_DONE,       /* The frame has been sent or dropped. */
    STEP_UNFINISHED, /* The frame has further segments, or goes to further hosts. */
    STEP_BLOCKED,    /* The job will be woken when its socket has room. */
};

static const uint8_t *tail_slot(const struct ip_interface *interface)
{
    return interface->page->tx_bytes + interface->tx_tail % IP_TX_RING_BYTES;
}

/* All IP traffic has the account's lowest marking, whatever the inner header says. */
static uint8_t outer_traffic_class(const struct ip_interface *interface)
{
    return marking_clamp_traffic_class(&interface->job.tenant->account->terms, 0);
}

/* Returns the size of the next packet: the next segment, or the whole packet. */
static uint32_t next_size(const struct ip_transmission *transmission)
{
    const struct tcp_segment *segment = &transmission->segment;
    uint32_t rest = transmission->packet.size - segment->offset;

    return segment->size ? min_u64(rest, transmission->headers_size + segment->size) : rest;
}

/*
 * Writes the next packet, from its IP header on, and charges the turn for the packet. Between
 * daemons, the tunnel's tag takes the place of a segment's checksum.
 */
static void write_packet(struct ip_interface *interface, uint8_t *to, bool is_for_daemon)
{
    struct ip_transmission *transmission = &interface->transmission;
    struct tcp_segment segment = transmission->segment;
    const uint8_t *rest =
        tail_slot(interface) + sizeof(struct ip_slot) + ETH_HLEN + transmission->headers_size;
    struct turn *turn = &interface->nic->engine->turn;
    uint32_t size = next_size(transmission);

    segment.size = size - transmission->headers_size;
    copy_once(mempcpy(to, transmission->headers + ETH_HLEN, transmission->headers_size),
              rest + segment.offset, segment.size);
    if (transmission->segment.size)
        tcp_offload_finish_segment(&transmission->packet, &segment, !is_for_daemon, to);
    turn->work += size;
    turn->wire_bytes += size;
    interface->job.tenant->counters.ip_bytes += size;
}

static struct ip_arrival write_for_this_host(struct ip_interface *interface)
{
    uint8_t *bytes = interface->nic->engine->scratch;
    struct ip_arrival arrival = {interface->transmission.packet, bytes, .is_verified = true};

    arrival.packet.size = next_size(&interface->transmission);
    write_packet(interface, bytes, true);
    return arrival;
}

static bool socket_has_room(struct ip_interface *interface, struct link *link, uint32_t size)
{
    struct engine *engine = link->engine;

    interface->socket_waiter.cost_bytes = link_packet_cost(size);

    uint64_t ready_ns =
        tx_socket_acquire(&interface->path->tx_socket, &interface->socket_waiter, &link->outbox,
                          port_has_other_sensitive_tenant(interface->job.tenant), engine->now_ns);
    if (ready_ns > engine->now_ns && ready_ns != NEVER)
        timer_set(&engine->timers, &interface->socket_timer, ready_ns);
    return ready_ns <= engine->now_ns;
}

/*
 * Returns false if the socket has no room. `addressee` gives the frame its destination MAC address.
 */
static bool send_to_host(struct ip_interface *interface, const struct replication_target *target,
                         uint32_t vni, const union ibv_gid *addressee)
{
    const struct ip_packet *packet = &interface->transmission.packet;
    struct link *link = interface->job.tenant->port->link;
    uint32_t size = next_size(&interface->transmission);

    if (!link || link != interface->nic->overlay.link || !link_reaches(link, target->host)) {
        interface->job.tenant->counters.dropped_packets++;
        return true;
    }
    if (!socket_has_room(interface, link, size))
        return false;

    struct address_vector av = link_tunnel_av(link, target->host, outer_traffic_class(interface),
                                              (struct tunnel){.network = vni});
    uint8_t *bytes = outbox_next_frame(&link->outbox);
    write_packet(interface,
                 ethernet_write(&packet->source, addressee, ip_packet_ether_type(packet),
                                vxlan_write_header(vni, bytes)),
                 link_find_tunnel_peer(link->overlay->keyring, &av));
    vxlan_set_replicate(bytes, target->replicates);
    outbox_add_frame(&link->outbox, &interface->path->tx_socket.socket, &av,
                     VXLAN_FRAME_BYTES + size);
    tx_socket_charge(&interface->path->tx_socket, link_packet_cost(size));
    return true;
}

static enum step send_unicast(struct ip_interface *interface)
{
    struct ip_transmission *transmission = &interface->transmission;
    const struct net_path *path = &transmission->path;
    struct tcp_segment *segment = &transmission->segment;

    if (path->destination->is_here) {
        struct ip_arrival arrival = write_for_this_host(interface);

        ip_deliver(interface->nic, path, &arrival);
    } else if (!send_to_host(interface,
                             &(struct replication_target){.host = &path->destination->host},
                             path->vni, &transmission->packet.destination)) {
        return STEP_BLOCKED;
    }
    segment->index++;
    segment->offset += segment->size;
    return segment->size && transmission->headers_size + segment->offset < transmission->packet.size
               ? STEP_UNFINISHED
               : STEP_DONE;
}

/* Each step sends to one other host, and the last step delivers within this host. */
static enum step send_to_group(struct ip_interface *interface)
{
    struct ip_transmission *transmission = &interface->transmission;
    struct overlay *overlay = &interface->nic->overlay;
    const struct carried_network *network =
        net_find_network(overlay->table, interface->vport.network);
    uint32_t cursor = transmission->host_cursor;
    union ibv_gid addressee = ip_group_addressee(&transmission->packet);
    struct replication_target target;

    if (!replication_next(overlay, network, NULL, &cursor, &target)) {
        struct ip_arrival arrival = write_for_this_host(interface);

        ip_deliver_to_group(interface->nic, network->id, &arrival);
        return STEP_DONE;
    }
    if (!send_to_host(interface, &target, network->id, &addressee))
        return STEP_BLOCKED;
    transmission->host_cursor = cursor;
    return STEP_UNFINISHED;
}

/* Returns whether the frame at the ring's tail is to be sent. */
static bool start_frame(struct ip_interface *interface, uint32_t head)
{
    struct ip_transmission *transmission = &interface->transmission;
    struct turn *turn = &interface->nic->engine->turn;
    struct ip_slot slot;

    copy_once(&slot, tail_slot(interface), sizeof(slot));
    turn->work += WORK_PER_REQUEST;
    if (slot.size > IP_MAX_SLOT_BYTES - sizeof(slot)) {
        transmission->span = head - interface->tx_tail;
        return false;
    }
    turn->requests++;
    turn->requested_bytes += slot.size;
    interface->job.tenant->counters.ip_packets++;
    transmission->span = ip_slot_span(slot.size);
    transmission->generation = interface->nic->overlay.generation;
    return ip_admit(interface, &slot, tail_slot(interface) + sizeof(slot));
}

/* A frame that a new table overtakes is dropped, because its path is no longer valid. */
static enum step take_step(struct ip_interface *interface, uint32_t head)
{
    struct ip_transmission *transmission = &interface->transmission;

    if (transmission->is_active ? transmission->generation != interface->nic->overlay.generation
                                : !start_frame(interface, head))
        return STEP_DONE;
    interface->nic->engine->turn.work += WORK_PER_REQUEST;
    return transmission->is_group ? send_to_group(interface) : send_unicast(interface);
}

static enum job_outcome transmit(struct ip_interface *interface, bool *is_blocked)
{
    struct ip_transmission *transmission = &interface->transmission;
    struct turn *turn = &interface->nic->engine->turn;
    uint32_t head = atomic_load(&interface->page->tx.head);

    while (transmission->is_active || head != interface->tx_tail) {
        if (turn->is_throttled) {
            turn->held_work_back = true;
            return JOB_SLEEPS;
        }
        if (!turn_may_continue(turn) ||
            (!transmission->is_active && turn->requests && turn->work >= turn->new_request_limit))
            return JOB_HAS_MORE;

        enum step step = take_step(interface, head);
        transmission->is_active = step != STEP_DONE;
        if (step == STEP_DONE)
            interface->tx_tail += transmission->span;
        if ((*is_blocked = step == STEP_BLOCKED))
            break;
    }
    return JOB_SLEEPS;
}

static enum job_outcome run(struct job *job)
{
    struct ip_interface *interface = container_of(job, struct ip_interface, job);
    bool is_blocked = false;

    atomic_store(&interface->page->doorbell, 0);
    job->dscps = UINT64_C(1) << (outer_traffic_class(interface) >> 2);
    if (!port_has_other_sensitive_tenant(job->tenant))
        turn_extend(&interface->nic->engine->turn, FULL_OUTBOX_WORK);

    enum job_outcome outcome = transmit(interface, &is_blocked);
    if (interface->path) {
        outbox_flush(&job->tenant->port->link->outbox);
        if (!is_blocked)
            tx_socket_dequeue(&interface->path->tx_socket, &interface->socket_waiter);
    }
    ip_interface_publish(interface);
    return outcome;
}

static void on_socket_timer(struct timer *timer)
{
    job_resume(&container_of(timer, struct ip_interface, socket_timer)->job);
}

void ip_transmit_init(struct ip_interface *interface, struct port_tenant *tenant)
{
    job_init(&interface->job, tenant, run);
    waiter_init(&interface->socket_waiter, &interface->job);
    interface->socket_timer.fire = on_socket_timer;
    interface->doorbell =
        (struct polled_doorbell){&interface->page->doorbell, .job = &interface->job};
}

void ip_transmit_stop(struct ip_interface *interface)
{
    timer_cancel(&interface->nic->engine->timers, &interface->socket_timer);
    if (interface->path)
        tx_socket_dequeue(&interface->path->tx_socket, &interface->socket_waiter);
    job_cancel(&interface->job);
}
