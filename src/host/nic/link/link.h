/*
 * A link is the engine's place on the network: one IP address, which any of its devices may share,
 * since QP numbers are unique across them. It takes in packets and sorts them by QP.
 */
#pragma once

#include <pthread.h>

#include "host/nic/link/outbox.h"
#include "host/nic/link/time_wait.h"
#include "host/nic/overlay/overlay.h"

#define LINK_DEFAULT_HOP_LIMIT 64
/* The most that a tunnel adds to a packet. */
#define TUNNEL_OVERHEAD_BYTES (VXLAN_LARGEST_PREFIX_BYTES + TUNNEL_TRAILER_BYTES)
/* Computing a tag over a byte takes about as long as copying so many. */
#define TUNNEL_TAG_WORK_PER_BYTE 4

/* A message on a link's management socket. */
struct management_datagram {
    union ibv_gid source;
    uint32_t network;
    union ibv_gid destination; /* In that network. */
    uint8_t bytes[MANAGEMENT_BYTES];
};

struct link {
    struct engine *engine;
    struct overlay *overlay;
    struct udp_socket socket;
    struct udp_socket tunnel_socket; /* Its descriptor is negative while it carries no network. */
    const struct peer_list *allowed;
    struct link_counters counters;

    /* What comes for QP 1 is read from the second. When nobody does, it is dropped. */
    int management_fds[2];
    int gateway_fds[2]; /* The same for a physical peer: a struct address_vector, and then the
                           packet. */
    _Atomic uint64_t malformed_management, stray_management; /* Its reader counts these. */

    pthread_mutex_t lock; /* Over `peers`, and their lists and users. The engine never takes it. */
    struct list hosts;
    uint32_t paths, most_paths; /* Each takes a descriptor. */

    struct time_wait_table time_wait;
    struct outbox outbox;
    struct inbox inbox;
};

/* `allowed` must outlive it. Returns NULL with a reason. */
struct link *link_open(struct overlay *overlay, const struct udp_address *address,
                       const struct peer_list *allowed, struct reason *reason);
void link_close(struct link *link);

/* The largest payload that its interface now carries, or a negative errno. It may block. */
int link_find_mtu(const struct link *link, uint32_t tunnel_bytes, char interface[IF_NAMESIZE]);

/* Whether packets may go there. */
bool link_reaches(const struct link *link, const union ibv_gid *peer);

/* Each of these sends one packet by itself, uncounted, and returns whether the kernel took it. */

/* For any thread but the engine's. */
bool link_send_now(const struct link *link, const struct address_vector *av,
                   const struct packet *packet);
bool link_send_on_engine(const struct link *link, const struct address_vector *av,
                         const struct packet *packet);

/* For any thread but the engine's: a packet that packet_read() has accepted, through a tunnel. */
bool link_relay(const struct link *link, const struct address_vector *av, const uint8_t *packet,
                uint32_t size);

/* A packet of the physical network, from any socket. Its ICRC is replaced. */
bool link_send_written(const struct udp_socket *socket, const struct address_vector *av,
                       uint8_t *packet, uint32_t size);

/* Checks the ICRC of a packet that has come with no tag, and counts it if it is wrong. */
bool link_verify(struct link *link, const struct address_vector *av, const uint8_t *bytes,
                 uint32_t size);

/* Peers are taken to listen on the same UDP port as we do. */
static inline struct address_vector link_av(const struct link *link, const union ibv_gid *peer,
                                            uint8_t traffic_class, uint8_t hop_limit)
{
    return (struct address_vector){*peer, link->socket.address.port,
                                   (traffic_class & ~ECN_MASK) | ECN_CAPABLE,
                                   .hop_limit = hop_limit};
}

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

/* For an answer to what has come with that address vector. */
static inline struct address_vector
link_reply_av(const struct link *link, const struct address_vector *received, uint8_t traffic_class)
{
    return received->tunnel.network
               ? link_tunnel_av(link, &received->peer, traffic_class, received->tunnel)
               : link_av(link, &received->peer, traffic_class, 0);
}

/* What goes before a packet. */
static inline uint32_t link_prefix_size(const struct address_vector *av)
{
    return av->tunnel.network ? vxlan_prefix_size(&av->tunnel.near) : 0;
}

/* Whose key signs a packet; NULL in the physical network, and for a plain VXLAN peer. */
static inline struct tunnel_peer *link_find_tunnel_peer(const struct keyring *keyring,
                                                        const struct address_vector *av)
{
    return av->tunnel.network ? keyring_find(keyring, &av->peer) : NULL;
}

/* These two give the headers that the ICRC covers, which in a tunnel are the inner ones. */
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

/* What a packet costs the engine beyond one copy: its headers, its ICRC and the kernel's copy. */
static inline uint64_t link_work(uint32_t size)
{
    return WORK_PER_REQUEST + 2 * (uint64_t)size;
}
