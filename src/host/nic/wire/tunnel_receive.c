#include "host/nic/wire/tunnel_receive.h"

#include "host/nic/ip/delivery.h"
#include "host/nic/link/liveness.h"
#include "host/nic/link/replicator.h"
#include "host/nic/link/tunnel_auth.h"
#include "host/nic/overlay/replication.h"
#include "host/nic/wire/group_receive.h"

/* A standby announces its groups too, so that their datagrams reach it as soon as it is active. */
static bool may_come_from(const struct link *link, const struct net_location *source,
                          const struct parsed_packet *parsed)
{
    return gid_is_group(&parsed->av->tunnel.near) && parsed->packet.qpn != ANNOUNCEMENT_QPN
               ? replication_admits(link->overlay, source, parsed->av)
               : net_is_reached_through(source, &parsed->av->peer);
}

/*
 * Returns the table's entry for the packet's inner addresses, or NULL if the sending host may not
 * use that source address.
 */
static const struct flow_entry *check_source(struct link *link, const struct parsed_packet *parsed)
{
    const struct address_vector *av = parsed->av;
    const struct tunnel *tunnel = &av->tunnel;
    const struct flow_entry *flow =
        overlay_lookup_flow(link->overlay, tunnel->network, &tunnel->far, &tunnel->near);

    if (unlikely(!flow->source || (!gid_equals(&flow->source->host, &av->peer) &&
                                   !may_come_from(link, flow->source, parsed)))) {
        link->counters.forged_packets++;
        return NULL;
    }
    /*
     * A daemon's packets must be tagged. They arrive here unverified if the keyring has no key for
     * the sender: the sender is this host, which is not a gateway, or there is no secret.
     */
    if (unlikely(flow->source->host_is_daemon && !tunnel->is_verified)) {
        link->counters.untagged_packets++;
        return NULL;
    }
    return flow;
}

/* Only plain VXLAN peers send ARP requests. */
static void answer_arp(struct link *link, const struct address_vector *av)
{
    const struct flow_entry *flow = check_source(link, &(struct parsed_packet){.av = av});
    struct address_vector reply_av = link_reply_av(link, av, 0);
    struct ip_fields fields = link_fields_out(&link->socket, &reply_av);
    uint8_t bytes[VXLAN_ARP_BYTES];

    if (!flow || !flow->destination || !flow->destination->is_here || flow->path.hop_count)
        return;
    vxlan_write_arp(reply_av.tunnel.network, &fields, bytes);
    udp_send(&link->socket, &(struct udp_datagram){reply_av, bytes, sizeof(bytes), sizeof(bytes)},
             1);
}

static void pass_to_gateway(struct link *link, const struct parsed_packet *parsed)
{
    struct iovec parts[] = {{(void *)parsed->av, sizeof(*parsed->av)},
                            {(void *)parsed->bytes, parsed->size}};

    if (link_verify(link, parsed->av, parsed->bytes, parsed->size) &&
        sendmsg(link->gateway_fds[0], &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
                MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        link->counters.overflowed_packets++;
}

/*
 * A daemon that runs another revision of the intent may sign packets for which this host has no
 * key.
 */
static void count_unreadable(struct link *link, const struct parsed_packet *parsed)
{
    uint32_t size = parsed->size - min_u64(parsed->size, TUNNEL_TRAILER_BYTES);

    if (vxlan_read_challenge(parsed->bytes, size, &(struct vxlan_challenge){0}) ||
        tunnel_probe_read(parsed->bytes, size, &(struct tunnel_probe){0}))
        link->counters.stray_packets++;
    else if (vxlan_read(parsed->bytes, size, &(uint32_t){0}, &(struct ip_fields){0}))
        link->counters.forged_packets++;
    else
        link->counters.malformed_packets++;
}

/*
 * Returns whether a packet from a daemon is authentic and belongs to a virtual network. A frame
 * that is queued for replication may be for this host too.
 */
static bool admit_from_daemon(struct link *link, struct tunnel_peer *peer,
                              struct parsed_packet *parsed)
{
    if (!tunnel_auth_admit(link, peer, parsed))
        return false;
    if (unlikely(vxlan_asks_to_replicate(parsed->bytes)))
        return replicator_receive(link, parsed->av, parsed->bytes, parsed->size);
    return likely(parsed->size != TUNNEL_PROBE_BYTES) ||
           !liveness_receive(link, peer, parsed->bytes, parsed->size);
}

bool tunnel_receive(struct nic *nic, struct link *link, struct address_vector *av,
                    struct parsed_packet *parsed)
{
    struct tunnel_peer *tunnel_peer = keyring_find(link->overlay->keyring, &av->peer);

    if (tunnel_peer && !admit_from_daemon(link, tunnel_peer, parsed))
        return false;

    struct ip_fields inner = {0};
    uint32_t network = 0, start = vxlan_read(parsed->bytes, parsed->size, &network, &inner);
    bool is_arp = !start && vxlan_read_arp(parsed->bytes, parsed->size, &network, &inner);

    av->tunnel =
        (struct tunnel){network,           inner.source_port, inner.hop_limit,
                        inner.destination, inner.source,      .is_verified = tunnel_peer != NULL};
    if (unlikely(is_arp)) {
        answer_arp(link, av);
        return false;
    }
    if (unlikely(!start)) {
        if (!ip_deliver_from_tunnel(nic, link, parsed))
            count_unreadable(link, parsed);
        return false;
    }
    parsed->bytes += start;
    parsed->size -= start;
    if (unlikely(!packet_read(&parsed->packet, parsed->bytes, parsed->size))) {
        link->counters.malformed_packets++;
        return false;
    }
    /* Switches set ECN in the outer header. */
    av->traffic_class = (inner.traffic_class & ~ECN_MASK) | (av->traffic_class & ECN_MASK);

    const struct flow_entry *flow = check_source(link, parsed);
    if (unlikely(!flow))
        return false;
    av->tunnel.return_network = flow->path.hop_count ? flow->source_network : 0;
    if (likely(flow->destination && net_is_local(flow->destination)))
        return true;
    if (gid_is_group(&inner.destination)) {
        if (group_receive(nic, link, flow->source, parsed))
            pass_to_gateway(link, parsed);
    } else if (flow->destination &&
               net_is_reached_through(flow->destination, &link->overlay->table->host)) {
        pass_to_gateway(link, parsed);
    } else {
        link->counters.stray_packets++;
    }
    return false;
}
