#include "host/nic/ip/admission.h"

#include "host/nic/ip/answers.h"
#include "host/nic/ip/delivery.h"
#include "host/nic/ip/filter.h"

static bool deny(const struct ip_interface *interface)
{
    interface->job.tenant->counters.denied_ip_packets++;
    return false;
}

/* Reads the packet from the copy of its headers, and checks that each of its segments will fit. */
static bool read_packet(struct ip_transmission *transmission, const struct ip_slot *slot)
{
    struct ip_packet *packet = &transmission->packet;
    uint16_t type = ethernet_read_type(transmission->headers, slot->size);

    if (!type || !ip_packet_read(packet, transmission->headers + ETH_HLEN, slot->size - ETH_HLEN) ||
        type != ip_packet_ether_type(packet))
        return false;
    transmission->segment = (struct tcp_segment){.size = slot->segment_size};
    if (!slot->segment_size) {
        transmission->headers_size = min_u64(packet->size, IP_MAX_HEADERS_BYTES);
        return packet->size <= IP_MAX_MTU_BYTES;
    }
    transmission->headers_size = packet->payload_offset;
    return packet->protocol == IPPROTO_TCP && !packet->is_fragment &&
           packet->payload_offset + slot->segment_size <= IP_MAX_MTU_BYTES;
}

static bool find_path(struct ip_interface *interface)
{
    const struct net_table *table = interface->nic->overlay.table;
    struct ip_transmission *transmission = &interface->transmission;
    const struct ip_packet *packet = &transmission->packet;

    if (*interface->router)
        return net_path_from_uplink(table, net_find_uplink(table, interface->router),
                                    &packet->source, &packet->destination, &transmission->path);
    return net_path_from_endpoint(table, interface->vport.network, &packet->source,
                                  &packet->destination, &transmission->path);
}

/* Does what the routers on the path do. Returns whether the packet gets past all of them. */
static bool cross_routers(struct ip_interface *interface, const uint8_t *frame)
{
    struct ip_transmission *transmission = &interface->transmission;
    struct ip_packet *packet = &transmission->packet;
    bool ends_at_port = transmission->path.end == NET_PATH_TO_PORT;
    uint32_t forwarding_hops = transmission->path.hop_count - ends_at_port;

    if (forwarding_hops && packet->hop_limit <= forwarding_hops) {
        ip_answer_with_error(interface, ICMP_ERROR_TIME_EXCEEDED,
                             max_u64(packet->hop_limit, 1) - 1);
        return false;
    }
    if (ends_at_port) {
        ip_answer_at_port(interface, frame + ETH_HLEN);
        return false;
    }
    packet->hop_limit -= forwarding_hops;
    ip_packet_update(packet, 0, transmission->headers + ETH_HLEN);
    return true;
}

static bool admit_unicast(struct ip_interface *interface, const uint8_t *frame)
{
    struct ip_transmission *transmission = &interface->transmission;
    const struct net_path *path = &transmission->path;

    if (!find_path(interface)) {
        if (path->hop_count)
            ip_answer_with_error(interface, ICMP_ERROR_UNREACHABLE, path->hop_count - 1);
        return false;
    }
    if ((path->destination && path->destination->is_physical) ||
        !ip_filter_admits(interface, path, &transmission->packet, transmission->headers + ETH_HLEN))
        return deny(interface);
    return !path->hop_count || cross_routers(interface, frame);
}

bool ip_admit(struct ip_interface *interface, const struct ip_slot *slot, const uint8_t *frame)
{
    const struct net_table *table = interface->nic->overlay.table;
    struct ip_transmission *transmission = &interface->transmission;
    const struct ip_packet *packet = &transmission->packet;
    const struct vport *vport = &interface->vport;
    bool is_uplink = *interface->router;

    copy_once(transmission->headers, frame, min_u64(slot->size, sizeof(transmission->headers)));
    if (!is_uplink && !vport_is_held(vport, table))
        return deny(interface);
    if (ip_answer_neighbour_query(interface, slot->size))
        return false;
    if (!read_packet(transmission, slot) || ip_is_roce(packet) ||
        !(is_uplink || gid_equals(&packet->source, &vport->address)))
        return deny(interface);
    transmission->host_cursor = 0;
    transmission->is_group =
        !is_uplink &&
        ip_is_group_address(net_find_network(table, vport->network), &packet->destination);
    if (!transmission->is_group)
        return admit_unicast(interface, frame);
    ip_filter_note_group_request(interface, packet);
    return !slot->segment_size;
}
