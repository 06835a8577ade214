/*
 * The table of virtual networks that is in force, and a cache of the table's results for pairs of
 * addresses. The rules run when a QP is connected, when the table changes, and once for each pair
 * of addresses on UD. The data path reads only the results.
 *
 * The table, the link and the keyring are replaced inside an engine_call(), while the caller holds
 * both locks. So the engine's thread reads them without a lock, and other threads hold `lock` for
 * reading. Only the engine's thread uses `flows` and `remote_members`.
 */
#pragma once

#include <netinet/ip.h>
#include <pthread.h>

#include "host/net/route.h"
#include "host/nic/engine/engine.h"
#include "host/nic/overlay/keyring.h"
#include "host/nic/overlay/remote_members.h"

#define OVERLAY_FLOWS 4096

struct link;
struct replicator;

/* What a RoCE sender keeps of the path to its peer. */
struct roce_path {
    uint32_t network;   /* The peer's network, whose VNI the packets carry. */
    uint32_t hop_count; /* The routers on the way. */
};

/* The cached result of the table for RoCE from one address to another. */
struct flow_entry {
    uint32_t generation, network;
    union ibv_gid from, to;
    const struct net_location *source, *destination; /* NULL if there is no such endpoint. */
    uint32_t source_network;
    struct roce_path path;
    bool is_sent;    /* `network` is the sender's network, and not a received packet's VNI. */
    bool is_allowed; /* The rules allow datagrams to a QP that is no UD service. */
    /* A rule on the path has the protocol ud. Only then are the members below set. */
    bool has_service_rules;
    bool allows_replies, allows_any_service;
    bool allows_last_port;
    uint16_t last_port; /* The service that was last asked about, or zero. */
};

struct overlay {
    struct engine *engine;
    pthread_rwlock_t lock;
    const struct net_table *table;
    uint32_t generation; /* Counts the tables. Cached results of another generation are stale. */
    /* The link at this host's address, or NULL if the host carries no network. */
    struct link *link;
    /* NULL if the host has no tunnel to a daemon, or if the keyring could not be created. */
    struct keyring *keyring;
    /* Threads other than the engine's hold this to sign a packet. */
    pthread_mutex_t keyring_lock;
    struct timer challenge_timer;    /* Sends the challenges that are due. */
    struct timer probe_timer;        /* Probes the hosts that the table watches. */
    _Atomic bool has_health_changed; /* Set by the engine, and cleared by the net agent. */
    struct unready_networks unready; /* Only the net agent writes this, in an engine_call(). */
    /* NULL unless the host is a service node, or a gateway of multicast groups. */
    struct replicator *replicator;
    /* The helper's session renews these while the kernel's datapath runs on this host. */
    _Atomic uint64_t switch_mac, switch_until_ns;
    struct flow_entry flows[OVERLAY_FLOWS]; /* Direct-mapped. */
    struct remote_members remote_members;
};

/* The connection that rdma_cm has made for a QP, or the UD service that a QP offers. Rules can
 * match on its port. */
struct acl_service {
    union ibv_gid peer;
    uint16_t port; /* The listener's port, or zero if rdma_cm has made no connection. */
    bool is_passive;
};

/* What the rules of a virtual network mean for one QP. */
struct qp_acl {
    /* On a connected QP, the operations that it may not send, and may not receive. */
    uint8_t denied_out, denied_in;
    /* The path to the connected peer, or on UD to the destination of the current datagram. */
    struct roce_path path;
    struct acl_service service;
    struct flow_entry last_flow; /* On UD, the result for the last destination. */
    /* On UD, a Bloom filter of the QPs that this QP has sent to, and may get replies from. */
    uint64_t addressed[16];
};

/*
 * Takes the read lock and returns the table, which may be NULL. The engine's thread must not call
 * this.
 */
static inline const struct net_table *overlay_lock(struct overlay *overlay)
{
    pthread_rwlock_rdlock(&overlay->lock);
    return overlay->table;
}

static inline void overlay_unlock(struct overlay *overlay)
{
    pthread_rwlock_unlock(&overlay->lock);
}

/* Returns the MAC address of this host's switch in the kernel, or zero unless its helper runs. */
static inline uint64_t overlay_own_switch(const struct overlay *overlay, uint64_t now_ns)
{
    return now_ns < overlay->switch_until_ns ? overlay->switch_mac : 0;
}

void overlay_init(struct overlay *overlay, struct engine *engine);

/*
 * Look up a packet that has arrived with the VNI `network`, and a packet that an endpoint of
 * `network` sends. Only the engine's thread calls these. The entry is valid until the next call.
 */
const struct flow_entry *overlay_lookup_flow(struct overlay *overlay, uint32_t network,
                                             const union ibv_gid *from, const union ibv_gid *to);
const struct flow_entry *overlay_lookup_sent_flow(struct overlay *overlay, uint32_t network,
                                                  const union ibv_gid *from,
                                                  const union ibv_gid *to);

/*
 * Returns a packet's hop limit after the routers on its path. RoCE never expires: Linux replaces a
 * program's hop limit with the route's, so programs such as ibv_rc_pingpong give a limit of 1.
 */
static inline uint8_t roce_path_hop_limit(const struct roce_path *path, uint8_t given)
{
    return !path->hop_count ? given
                            : (given > path->hop_count ? given : IPDEFTTL) - path->hop_count;
}

/*
 * The two halves of the rules on a unicast datagram, for the engine's thread. A sender knows only
 * the receiver's QP number, and not the port of the receiver's UD service. So the sender drops only
 * what no service would accept, and the receiver's host decides.
 */
bool overlay_may_send_datagram(const struct flow_entry *flow, struct qp_acl *sender,
                               uint32_t qp_number);
/* `network` is the packet's VNI, which is the receiver's network. */
bool overlay_admits_datagram(struct overlay *overlay, uint32_t network, const union ibv_gid *from,
                             const union ibv_gid *to, const struct qp_acl *receiver,
                             uint32_t source_qp_number);
