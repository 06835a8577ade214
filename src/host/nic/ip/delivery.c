#include "host/nic/ip/delivery.h"

#include "host/nic/ip/filter.h"
#include "host/nic/overlay/replication.h"
#include "params/network.h"

bool ip_is_group_address(const struct carried_network *network, const union ibv_gid *address)
{
    union ibv_gid everyone = gid_from_ipv4(INADDR_BROADCAST);

    if (gid_is_multicast(address) || gid_equals(address, &everyone))
        return true;
    if (!network || !network->location_count || !gid_is_ipv4(address) ||
        net_locate(network, address))
        return false;

    struct subnet subnet = net_interface_of(network, &network->locations->address).address;
    union ibv_gid broadcast;
    return subnet_find_broadcast(&subnet, &broadcast) && gid_equals(address, &broadcast);
}

/* `addressee` gives the frame its destination MAC address. */
static void enqueue(struct ip_interface *interface, const union ibv_gid *addressee,
                    const struct ip_arrival *arrival)
{
    const struct ip_packet *packet = &arrival->packet;
    uint8_t *frame = ip_interface_reserve(interface, ETH_HLEN + packet->size);

    if (!frame)
        return;
    memcpy(ethernet_write(&packet->source, addressee, ip_packet_ether_type(packet), frame),
           arrival->bytes, packet->size);
    ip_interface_commit(interface, ETH_HLEN + packet->size, arrival->is_verified);
    interface->nic->engine->turn.work += packet->size;
}

/* Applies the rules, unless `path` is NULL, and returns whether they admit the packet. */
static bool receive(struct ip_interface *interface, const struct net_path *path,
                    const union ibv_gid *addressee, const struct ip_arrival *arrival)
{
    struct engine *engine = interface->nic->engine;
    uint64_t start_work = engine->turn.work;
    bool is_admitted = !path || ip_filter_admits(interface, path, &arrival->packet, arrival->bytes);

    engine->turn.work += WORK_PER_REQUEST;
    if (is_admitted)
        enqueue(interface, addressee, arrival);
    else
        interface->job.tenant->counters.denied_ip_packets++;
    if (arrival->is_from_tunnel) {
        uint64_t work = engine->turn.work - start_work +
                        TUNNEL_TAG_WORK_PER_BYTE * (uint64_t)arrival->packet.size;

        job_wake(&interface->job);
        job_charge_outside_turn(&interface->job, work / engine->work_per_ns);
    }
    return is_admitted;
}

struct ip_interface *ip_deliver(struct nic *nic, const struct net_path *path,
                                const struct ip_arrival *arrival)
{
    struct ip_interface *interface = ip_interface_at_end_of(nic, path);

    if (!interface && arrival->is_from_tunnel)
        nic->overlay.link->counters.stray_packets++;
    return interface && receive(interface, path, &interface->vport.address, arrival) ? interface : NULL;
}

void ip_deliver_to_group(struct nic *nic, uint32_t network, const struct ip_arrival *arrival)
{
    const struct ip_packet *packet = &arrival->packet;
    union ibv_gid addressee = ip_group_addressee(packet);

    for (struct ip_interface *each = ip_interface_chain(nic, network); each;
         each = each->next_in_bucket) {
        struct net_path path;

        if (each->vport.network == network && !gid_equals(&each->vport.address, &packet->source) &&
            vport_is_held(&each->vport, nic->overlay.table) &&
            net_path_from_endpoint(nic->overlay.table, network, &packet->source,
                                   &each->vport.address, &path))
            receive(each, &path, &addressee, arrival);
    }
}

/*
 * The kernel behind a plain VXLAN device uses these source addresses by itself, for MLD, duplicate
 * address detection and DHCP. Such a packet is of no endpoint, but it is not a forgery.
 */
static bool is_autoconfigured(const union ibv_gid *source)
{
    return IN6_IS_ADDR_LINKLOCAL((const struct in6_addr *)source) || !gid_is_unicast(source);
}

/* Returns whether the sending host may use the packet's source address, and counts a refusal. */
static bool check_sender(struct link *link, const struct net_location *source, bool is_group,
                         const struct address_vector *av)
{
    if (!source || !(is_group ? replication_admits(link->overlay, source, av)
                              : net_is_reached_through(source, &av->peer))) {
        link->counters.forged_packets++;
        return false;
    }
    link->counters.untagged_packets += source->host_is_daemon && !av->tunnel.is_verified;
    return !source->host_is_daemon || av->tunnel.is_verified;
}

/* Passes a switch's congestion mark on to the inner packet, or else drops the packet (RFC 6040). */
static bool mark_congested(struct ip_arrival *arrival, uint8_t copy[IP_MAX_MTU_BYTES])
{
    if (!(arrival->packet.traffic_class & ECN_MASK))
        return false;
    arrival->packet.traffic_class |= ECN_CONGESTED;
    arrival->bytes = memcpy(copy, arrival->bytes, arrival->packet.size);
    ip_packet_update(&arrival->packet, 0, copy);
    return true;
}

static bool continues_burst(const struct ip_burst *burst, const struct ip_burst *next)
{
    const struct ip_packet *first = &burst->packet, *packet = &next->packet;

    return burst->time_ns == next->time_ns && burst->generation == next->generation &&
           burst->vni == next->vni && gid_equals(&burst->host, &next->host) &&
           packet->protocol == IPPROTO_TCP && !packet->is_fragment &&
           first->tcp_flags == packet->tcp_flags && first->source_port == packet->source_port &&
           first->destination_port == packet->destination_port &&
           gid_equals(&first->source, &packet->source) &&
           gid_equals(&first->destination, &packet->destination);
}

/* Checks where a packet has come from, and finds its receivers. */
static void route_arrival(struct nic *nic, struct link *link, const struct address_vector *av,
                          const struct ip_burst *burst, const struct ip_arrival *arrival)
{
    const struct net_table *table = nic->overlay.table;
    const struct ip_packet *packet = &arrival->packet;
    struct net_path path;
    bool is_routed =
        net_path_received(table, burst->vni, &packet->source, &packet->destination, &path);
    const struct carried_network *network = is_routed ? NULL : net_find_network(table, burst->vni);
    bool is_group = network && ip_is_group_address(network, &packet->destination);
    const struct net_location *source =
        is_group ? net_locate(network, &packet->source) : path.source;

    if (!source && is_autoconfigured(&packet->source)) {
        link->counters.stray_packets++;
        return;
    }
    if (!check_sender(link, source, is_group, av))
        return;
    if (is_group)
        ip_deliver_to_group(nic, burst->vni, arrival);
    if (!is_routed) {
        link->counters.stray_packets += !is_group;
        return;
    }

    struct ip_interface *receiver = ip_deliver(nic, &path, arrival);
    if (receiver && packet->protocol == IPPROTO_TCP && !packet->is_fragment) {
        receiver->burst = *burst;
        nic->last_ip_receiver = receiver;
    }
}

bool ip_deliver_from_tunnel(struct nic *nic, struct link *link, const struct parsed_packet *parsed)
{
    const struct address_vector *av = parsed->av;
    struct ip_arrival arrival = {.bytes = parsed->bytes + VXLAN_FRAME_BYTES,
                                 .is_verified = av->tunnel.is_verified,
                                 .is_from_tunnel = true};
    const struct ip_packet *packet = &arrival.packet;
    uint32_t vni = 0;
    uint16_t type = vxlan_read_type(parsed->bytes, parsed->size, &vni);

    if (!type ||
        !ip_packet_read(&arrival.packet, arrival.bytes, parsed->size - VXLAN_FRAME_BYTES) ||
        type != ip_packet_ether_type(packet) || packet->size > IP_MAX_MTU_BYTES ||
        ip_is_roce(packet))
        return false;
    if ((av->traffic_class & ECN_MASK) == ECN_CONGESTED &&
        !mark_congested(&arrival, nic->engine->scratch))
        return true;

    struct ip_burst burst = {nic->engine->now_ns, nic->overlay.generation, vni, av->peer, *packet};
    struct ip_interface *last = nic->last_ip_receiver;
    if (last && continues_burst(&last->burst, &burst))
        receive(last, NULL, &last->vport.address, &arrival);
    else
        route_arrival(nic, link, av, &burst, &arrival);
    return true;
}
