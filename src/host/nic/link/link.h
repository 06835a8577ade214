/*
 * A link is the engine's attachment to the network: one IP address and UDP port, with its sockets
 * and packet queues. Several devices may share a link, because QP numbers are unique across
 * devices.
 *
 * The daemon's main thread opens and closes links. Only the engine's thread uses the inbox, the
 * outbox, the TIME-WAIT table and `counters`. `lock` protects the tree of paths.
 */
#pragma once

#include <pthread.h>

#include "host/nic/link/outbox.h"
#include "host/nic/link/time_wait.h"
#include "host/nic/overlay/overlay.h"

#define LINK_DEFAULT_HOP_LIMIT 64
/* The most that a tunnel adds to a packet. */
#define TUNNEL_OVERHEAD_BYTES (VXLAN_MAX_PREFIX_BYTES + TUNNEL_TRAILER_BYTES)
/* Computing a tag over one byte takes about as long as copying this many bytes. */
#define TUNNEL_TAG_WORK_PER_BYTE 4

/* A connection management datagram, as the engine passes it to rdma_cm. */
struct management_datagram {
    union ibv_gid source;
    uint32_t network;
    union ibv_gid destination; /* Set only in a virtual network. */
    uint8_t bytes[MANAGEMENT_BYTES];
};

struct link {
    struct engine *engine;
    struct overlay *overlay;
    struct udp_socket socket;
    /* Receives VXLAN. The descriptor is negative while the link carries no virtual network. */
    struct udp_socket tunnel_socket;
    const struct peer_list *allowed; /* The hosts that the link may exchange packets with. */
    struct link_counters counters;

    /*
     * A socket pair. The engine writes the datagrams for QP 1 to the first socket, and rdma_cm
     * reads them from the second. They are dropped when the pair is full.
     */
    int management_fds[2];
    /*
     * A similar pair, for packets that a gateway relays to a physical peer. Each message is a
     * `struct address_vector` followed by the packet.
     */
    int gateway_fds[2];
    _Atomic uint64_t malformed_management, stray_management; /* rdma_cm's thread counts these. */

    /* Protects `hosts` and `paths`. The engine's thread never takes this lock. */
    pthread_mutex_t lock;
    struct list hosts;          /* The roots of the tree of paths. See path.c. */
    uint32_t paths, most_paths; /* Each path takes a file descriptor. */

    struct time_wait_table time_wait;
    struct outbox outbox;
    struct inbox inbox;
};

/* `allowed` must outlive the link. Returns NULL with a reason. */
struct link *link_open(struct overlay *overlay, const struct udp_address *address,
                       const struct peer_list *allowed, struct reason *reason);
void link_close(struct link *link);

/*
 * Returns the largest RoCE MTU that fits the link's interface with `tunnel_bytes` of overhead, or a
 * negative errno. May block.
 */
int link_find_mtu(const struct link *link, uint32_t tunnel_bytes, char interface[IF_NAMESIZE]);

/* Whether the link may send to that address. */
bool link_reaches(const struct link *link, const union ibv_gid *peer);

/*
 * Each of the next four functions sends one packet at once, bypassing the outbox and the counters,
 * and returns whether the kernel accepted the packet.
 */

/* For any thread but the engine's. */
bool link_send_now(const struct link *link, const struct address_vector *av,
                   const struct packet *packet);

/* For the engine's thread. */
bool link_send_on_engine(const struct link *link, const struct address_vector *av,
                         const struct packet *packet);

/*
 * Sends a packet that packet_read() has accepted through a tunnel. For any thread but the engine's.
 */
bool link_relay(const struct link *link, const struct address_vector *av, const uint8_t *packet,
                uint32_t size);

/*
 * Sends a serialized packet on the physical network, from any socket. Overwrites the packet's ICRC.
 */
bool link_send_written(const struct udp_socket *socket, const struct address_vector *av,
                       uint8_t *packet, uint32_t size);

/*
 * Checks a received packet's ICRC, and counts a mismatch. A packet whose tunnel tag has been
 * verified passes without the check. For the engine's thread.
 */
bool link_verify(struct link *link, const struct address_vector *av, const uint8_t *bytes,
                 uint32_t size);

/*
 * Returns the address vector of a physical peer. Every peer is assumed to listen on the same UDP
 * port as this link.
 */
static inline struct address_vector link_av(const struct link *link, const union ibv_gid *peer,
                                            uint8_t traffic_class, uint8_t hop_limit)
{
    return (struct address_vector){*peer, link->socket.address.port,
                                   (traffic_class & ~ECN_MASK) | ECN_CAPABLE,
                                   .hop_limit = hop_limit};
}

/* Returns the address vector of a tunnel to `host`. */
static inline struct address_vector link_tunnel_av(const struct link *link,
                                                   const union ibv_gid *host, uint8_t traffic_class,
                                                   struct tunnel tunnel)
{
    struct address_vector av = link_av(link, host, traffic_class, 0);

    av.port = link->tunnel_socket.address.port;
    av.tunnel = tunnel;
    av.tunnel.hop_limit = tunnel.hop_limit ? tunnel.hop_limit : LINK_DEFAULT_HOP_LIMIT;
    return av;
}

/* Returns the address vector for a reply to a packet that arrived with `received`. */
static inline struct address_vector
link_reply_av(const struct link *link, const struct address_vector *received, uint8_t traffic_class)
{
    struct tunnel tunnel = received->tunnel;

    if (tunnel.return_network) {
        tunnel.network = received->tunnel.return_network;
        tunnel.return_network = received->tunnel.network;
    }
    return tunnel.network ? link_tunnel_av(link, &received->peer, traffic_class, tunnel)
                          : link_av(link, &received->peer, traffic_class, 0);
}

/* Returns the size of the VXLAN and inner headers that precede a packet. */
static inline uint32_t link_prefix_size(const struct address_vector *av)
{
    return av->tunnel.network ? vxlan_prefix_size(&av->tunnel.near) : 0;
}

/*
 * Returns the peer whose key signs a packet, or NULL on the physical network and for a plain VXLAN
 * peer.
 */
static inline struct tunnel_peer *link_find_tunnel_peer(const struct keyring *keyring,
                                                        const struct address_vector *av)
{
    return av->tunnel.network ? keyring_find(keyring, &av->peer) : NULL;
}

/*
 * These two functions return the IP and UDP fields that the ICRC covers. In a tunnel those are the
 * inner headers.
 */
static inline struct ip_fields link_fields_out(const struct udp_socket *socket,
                                               const struct address_vector *av)
{
    const struct tunnel *tunnel = av->tunnel.network ? &av->tunnel : NULL;

    return (struct ip_fields){.source = tunnel ? tunnel->near : socket->address.ip,
                              .destination = tunnel ? tunnel->far : av->peer,
                              .source_port = socket->address.port,
                              .destination_port = tunnel ? ROCE_UDP_PORT : av->port,
                              .traffic_class = av->traffic_class,
                              .hop_limit = tunnel ? tunnel->hop_limit : av->hop_limit};
}

static inline struct ip_fields link_fields_in(const struct udp_socket *socket,
                                              const struct address_vector *av)
{
    const struct tunnel *tunnel = av->tunnel.network ? &av->tunnel : NULL;

    return (struct ip_fields){.source = tunnel ? tunnel->far : av->peer,
                              .destination = tunnel ? tunnel->near : socket->address.ip,
                              .source_port = tunnel ? tunnel->port : av->port,
                              .destination_port = tunnel ? ROCE_UDP_PORT : socket->address.port,
                              .traffic_class = av->traffic_class,
                              .hop_limit = tunnel ? tunnel->hop_limit : av->hop_limit};
}

/*
 * The work of a packet, beyond one copy of its payload: its headers, its ICRC and the kernel's
 * copy.
 */
static inline uint64_t link_work(uint32_t size)
{
    return WORK_PER_REQUEST + 2 * (uint64_t)size;
}

/*
 * What a packet counts for in a congestion window. The constant stands for headers and per-packet
 * work at both ends.
 */
static inline uint32_t link_packet_cost(uint32_t payload_size)
{
    return payload_size + 256;
}
