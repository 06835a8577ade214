/*
 * The daemon's side of rdma_cm: channels, their ids and their events. All of it is under the
 * exchange's lock, which is never held while waiting.
 *
 *     channel.c    a channel's thread: requests in, replies out
 *     commands.c   the kernel's commands
 *     queries.c    those of them that only read
 *     delivery.c   messages between ids, and the events that they cause
 *     agent.c      the thread that takes in messages from other hosts
 *     wire.c       which id such a message is for, and sending to other hosts
 *     vport.c      what a virtual network changes: addresses, and who may connect
 *     route.c      which network namespace, or which host, an address leads to
 *     netns.c      the clients' network namespaces; netlink.c and probe.c look into them
 *     ports.c      the port spaces
 *     id.c         making and freeing ids, and queueing events
 */
#pragma once

#include <pthread.h>

#include "abi/cm_protocol.h"
#include "abi/owner.h"
#include "base/list.h"
#include "base/table.h"
#include "host/cm/addr.h"
#include "host/cm/netns.h"
#include "host/nic/verbs/directory.h"
#include "roce/cm.h"

#define CM_PORT_BUCKETS 1024
#define CM_REMOTE_BUCKETS 1024

struct cm_channel {
    struct cm_manager *manager;
    int socket;
    struct owner owner;
    const struct device_description *device;
    const struct vport *vport;
    struct cm_netns *netns;
    struct list ids;
    struct list events; /* Oldest first. */
    uint32_t event_count;
    uint32_t *objects;    /* Counts the ids, events and groups of all its account's channels. */
    bool has_token;       /* One that no client has been told to take. */
    uint64_t deadline_ns; /* When to look at the ids' deadlines. */
};

/* One for the daemon. */
struct cm_manager {
    struct nic *nic;
    pthread_mutex_t lock;
    uint32_t objects, lingering_objects;
    struct table ids, groups;
    uint16_t last_ephemeral_port;
    struct list bound[CM_PORT_BUCKETS]; /* Ids, by port. */
    struct cm_netns_table namespaces;   /* It has a lock of its own. */

    /* Ids whose peer is on another host, by communication id; the passive ones by the peer's too.
     */
    struct list by_id[CM_REMOTE_BUCKETS], by_caller[CM_REMOTE_BUCKETS];
    uint64_t hash_key;
    /* Such ids stay here a while when they are destroyed, oldest first. It has no program. */
    struct cm_channel lingering;
    uint32_t lingering_count;
    int wake_fd; /* The agent's. */
};

enum cm_stage {
    CM_STAGE_NEW,
    CM_STAGE_BOUND,
    CM_STAGE_LISTENING,
    CM_STAGE_ADDRESS_RESOLVED,
    CM_STAGE_ROUTE_RESOLVED, /* From here on, `end` has the state. */
};

struct cm_id {
    struct list link;
    struct cm_channel *channel;
    uint32_t handle;
    uint64_t uid; /* The program's name for it; zero for a request that it has not accepted. */
    uint32_t events_reported, events_waiting;
    uint16_t port_space;
    uint8_t qp_type;
    enum cm_stage stage;
    const struct device_description *device;
    struct vport vport;
    uint64_t netns, destination_netns; /* Cookies. */
    struct cm_addr source, destination;
    struct cm_addr seen_source; /* Set if the destination is in another namespace. */
    struct list bound_link;
    bool reuses_address;
    bool is_dual_stack;                      /* An IPv6 wildcard takes IPv4 too. */
    bool has_traffic_class, has_ack_timeout; /* Set by the program. */
    uint32_t backlog;                        /* Requests that a listener may still queue. */
    struct list groups;
    struct cm_end end;
    struct cm_id *peer; /* Mutual. NULL before a request has found a listener, or if it has gone. */
    const struct link
        *remote_link; /* If the peer is on another host. `peer` is then always NULL. */
    struct list id_link, caller_link;
    uint64_t linger_until_ns; /* Once it has departed. */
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
    struct cm_id *id;       /* For a request, the listener, */
    struct cm_id *request;  /* and this is the new id, which is on no channel's list yet. */
    struct cm_group *group; /* Or NULL. */
    struct rdma_ucm_event_resp contents;
};

/* Returns 0 or -ENOMEM. */
int cm_manager_init(struct cm_manager *manager, struct nic *nic);
void cm_manager_destroy(struct cm_manager *manager);

/* The id is not yet on the channel's list, so no command finds it. NULL if memory is short. */
struct cm_id *cm_id_create(struct cm_channel *channel, uint16_t port_space, uint8_t qp_type);

/* A communication id that is hard to guess. */
uint32_t cm_id_random_comm_id(void);

/* For each of these, it must have no events, groups or port. */
void cm_id_linger(struct cm_id *id, uint64_t now_ns);
void cm_id_free(struct cm_id *id);

/* If the address is a device's, the id is on that device from now on. */
void cm_id_set_source(struct cm_id *id, const struct cm_addr *source);

uint8_t cm_mtu_code(const struct device_description *device, const struct vport *vport);

/* The GID that stands for the id's addresses of a family. */
void cm_id_choose_gid(const struct cm_id *id, sa_family_t family, uint8_t gid[16]);

/* An id that a command on this channel may use, or NULL. */
struct cm_id *cm_id_find(const struct cm_channel *channel, uint32_t handle);

/* Queues an event, whose other contents the caller may then set. NULL if memory is short. */
struct cm_queued_event *cm_event_add(struct cm_id *id, enum ucm_event type, int status);
void cm_event_free(struct cm_queued_event *event);

/* Moves an id to another channel, with its events. */
void cm_id_move(struct cm_id *id, struct cm_channel *to);

/* Returns whether the client must take a token out of the channel, which is now stale. */
bool cm_channel_update_token(struct cm_channel *channel, bool must_wake_again);

/* Whether the channel's account may have one more id, event or group. */
bool cm_channel_has_room(const struct cm_channel *channel);

/* It has got so many more, or fewer. */
void cm_channel_charge(struct cm_channel *channel, int change);
