/*
 * The daemon's emulation of rdma_cm: the manager, its channels, their ids and their events.
 *
 * A program uses the stock librdmacm. The preload library replaces each open of
 * /dev/infiniband/rdma_cm by a connection to the daemon, which is called a channel, and forwards
 * the commands that librdmacm writes to it. The daemon does the work of the kernel's ucma and cma:
 * it binds ids to ports, resolves addresses, and queues events. Each id embeds one end of the
 * InfiniBand CM state machine (roce/cm.h). Two ids of this daemon exchange CM messages by function
 * calls. With another host, the messages travel as MADs to QP 1, as a real NIC's do. The program
 * still creates and modifies its own QP, with the attributes that it queries from the id.
 *
 * Programs poll the channel for events, so its socket must be readable exactly while an event is
 * queued. Each event puts one byte, a token, into the socket, and a command's reply tells the
 * client how many tokens to read. Replies use another socket; see abi/cm_protocol.h.
 *
 *     channel.c      a channel's thread: requests, replies and timers
 *     commands.c     the kernel's commands
 *     queries.c      the commands that only read an id
 *     delivery.c     CM messages between ids, and the events that they cause
 *     agent.c        the thread that receives CM messages from other hosts
 *     remote.c       finding the id for such a message, and sending to other hosts
 *     port_space.c   binding ports, and finding listeners
 *     endpoint.c     addresses and access rules in a virtual network
 *     route.c        which network namespace or host an address leads to
 *     netns.c        the clients' network namespaces, which netlink.c and probe.c query
 *     id.c           creating and freeing ids, and queueing events
 *
 * Each channel's thread and the agent use this state. The manager's lock protects all of it, and is
 * never held while waiting for a client or a route. The caller holds that lock for every function
 * below except cm_manager_init() and cm_manager_destroy().
 */
#pragma once

#include <pthread.h>

#include "abi/cm_protocol.h"
#include "base/list.h"
#include "base/table.h"
#include "host/cm/addr.h"
#include "host/cm/netns.h"
#include "host/identity/owner.h"
#include "host/nic/verbs/directory.h"
#include "roce/cm.h"

#define CM_PORT_BUCKETS 1024
#define CM_REMOTE_BUCKETS 1024

struct cm_channel {
    struct cm_manager *manager;
    int socket;
    struct owner owner;
    const struct device_description *device;
    const struct port_tenant *ports; /* The tenant's state on each port. NULL without a client. */
    const struct vport *vport;
    struct cm_netns *netns;
    struct list ids;
    struct list events; /* Oldest first. */
    uint32_t event_count;
    uint32_t *objects;    /* The account's count of ids, events and groups, in all its channels. */
    uint8_t tokens;       /* The tokens in the socket that no reply has told the client to read. */
    uint64_t deadline_ns; /* When to run the ids' timers next. */
};

/* The daemon has one manager. */
struct cm_manager {
    struct nic *nic;
    pthread_mutex_t lock;
    uint32_t objects, lingering_objects; /* Of all channels, and of `lingering` alone. */
    struct table ids, groups;
    uint16_t last_ephemeral_port;
    struct list bound[CM_PORT_BUCKETS]; /* Bound ids, hashed by port. */
    struct cm_netns_table namespaces;   /* This table has its own lock. */

    /*
     * Ids with a remote peer, hashed by their communication id. Passive ids are also hashed by the
     * peer's communication id.
     */
    struct list by_id[CM_REMOTE_BUCKETS], by_caller[CM_REMOTE_BUCKETS];
    uint64_t hash_key;
    /*
     * A channel without a client, on which destroyed ids with a remote peer linger, oldest first.
     */
    struct cm_channel lingering;
    uint32_t lingering_count;
    int wake_fd; /* The eventfd that wakes the agent. */
};

enum cm_stage {
    CM_STAGE_NEW,
    CM_STAGE_BOUND,
    CM_STAGE_LISTENING,
    CM_STAGE_ADDRESS_RESOLVED,
    CM_STAGE_ROUTE_RESOLVED, /* From here on, the id's `end` has the connection's state. */
};

struct cm_id {
    struct list link;
    struct cm_channel *channel;
    uint32_t handle;
    uint64_t uid; /* The program's cookie. Zero for a request that the program has not accepted. */
    uint32_t events_reported, events_waiting;
    uint16_t port_space;
    uint8_t qp_type;
    enum cm_stage stage;
    const struct device_description *device;
    struct vport vport;
    uint64_t netns, destination_netns; /* Cookies of network namespaces. */
    struct cm_addr source, destination;
    struct cm_addr seen_source; /* The source as a peer in another namespace sees it, after NAT. */
    struct list bound_link;
    bool reuses_address;
    bool is_dual_stack;                      /* An IPv6 wildcard also accepts IPv4. */
    bool has_traffic_class, has_ack_timeout; /* Set by the program. */
    uint32_t backlog;                        /* Requests that a listener may still queue. */
    struct list groups;
    struct cm_end end;
    /*
     * The local peer, which points back. NULL until a request finds a listener, and after the peer
     * is freed.
     */
    struct cm_id *peer;
    const struct link *remote_link;   /* Set if the peer is on another host. `peer` is then NULL. */
    struct list id_link, caller_link; /* In the manager's `by_id` and `by_caller`. */
    uint64_t linger_until_ns;         /* When a lingering id is freed. */
};

/* A multicast group that an id has joined. */
struct cm_group {
    struct list link;
    struct cm_id *id;
    uint32_t handle;
    uint32_t events_reported;
};

struct cm_queued_event {
    struct list link;
    struct cm_id *id;       /* For a connection request, this is the listener. */
    struct cm_id *request;  /* A connection request's new id, which is on no channel's list yet. */
    struct cm_group *group; /* For a join event, and otherwise NULL. */
    struct rdma_ucm_event_resp contents;
};

/* Returns 0 or -ENOMEM. */
int cm_manager_init(struct cm_manager *manager, struct nic *nic);
void cm_manager_destroy(struct cm_manager *manager);

/*
 * The new id is not yet on the channel's list, so no command finds it. Returns NULL if memory is
 * short or the account has too many objects.
 */
struct cm_id *cm_id_create(struct cm_channel *channel, uint16_t port_space, uint8_t qp_type);

/* Returns a communication id that is not zero and is hard to guess. */
uint32_t cm_id_random_comm_id(void);

/*
 * For both functions, the id must have no events, groups or bound port. Lingering moves the id to
 * the manager's `lingering` channel, from which the agent frees it later.
 */
void cm_id_linger(struct cm_id *id, uint64_t now_ns);
void cm_id_free(struct cm_id *id);

/*
 * Sets the source address and the GID. If a device has that address, the id moves to that device.
 */
void cm_id_set_source(struct cm_id *id, const struct cm_addr *source);

/* Returns the enum ibv_mtu of the device as the vport sees it. */
uint8_t cm_mtu_code(const struct device_description *device, const struct vport *vport);

/* Gives the GID that the id uses for addresses of that family. */
void cm_id_choose_gid(const struct cm_id *id, sa_family_t family, uint8_t gid[16]);

/* Returns the id if a command on this channel may use it, and otherwise NULL. */
struct cm_id *cm_id_find(const struct cm_channel *channel, uint32_t handle);

/*
 * Queues an event, whose other contents the caller may then set. Returns NULL if memory is short.
 */
struct cm_queued_event *cm_event_add(struct cm_id *id, enum ucm_event type, int status);
void cm_event_free(struct cm_queued_event *event);

/* Moves an id to another channel, with its events. */
void cm_id_move(struct cm_id *id, struct cm_channel *to);

/*
 * Leaves one token if an event is queued, and otherwise none. Returns how many stale tokens the
 * client must read from the socket. With `must_wake_again`, the remaining token is a new one.
 */
uint8_t cm_channel_update_tokens(struct cm_channel *channel, bool must_wake_again);

/* Whether an injected fault has taken the device's port down for the channel's tenant. */
bool cm_channel_port_is_down(const struct cm_channel *channel,
                             const struct device_description *device);

/* Whether the channel's account may have one more id, event or group. */
bool cm_channel_has_room(const struct cm_channel *channel);

/* Adds `change` to the counts of objects of the channel's account and of the manager. */
void cm_channel_charge(struct cm_channel *channel, int change);
