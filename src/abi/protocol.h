/*
 * The control socket: SOCK_SEQPACKET, private to one build of library and daemon. Each side first
 * sends a greeting, the client with its /proc/self/ns/pid. The daemon then sends a reply that
 * admits the client or says why not. Then the client sends one request at a time, and each gets one
 * reply.
 */
#pragma once

#include <infiniband/verbs.h>

#include "abi/counters.h"
#include "abi/device_traits.h"
#include "abi/fault.h"
#include "abi/isolation.h"
#include "abi/limits.h"
#include "abi/memory_path.h"
#include "abi/network.h"
#include "abi/qos.h"
#include "abi/tenant_spec.h"
#include "abi/terms.h"
#include "base/log.h"
#include "base/stopwatch.h"

/* Raise it with any change to a message or to a layout in this folder. */
#define PROTOCOL_VERSION 10
#define PROTOCOL_MAGIC 0x46565242

/*
 * The gate of a real port outlives its daemon, and must be able to rejoin a later release. So it
 * greets with a version of its own, which covers only what gate_page.h pins down.
 */
#define GATE_PROTOCOL_VERSION 1
#define GATE_PROTOCOL_MAGIC 0x46564754

/* The one message whose layout never changes, so that any two versions can refuse each other. */
struct greeting {
    uint32_t magic;
    uint32_t version;
};

enum request_type {
    REQUEST_DESCRIBE_DEVICE, /* handle: an index; -ENODEV past the last. Reply: device. */
    REQUEST_STATUS,    /* Reply: status, and its tenant as the number. See client_read_status(). */
    REQUEST_JOIN,      /* join. The tenant lives as long as some connection has joined it. */
    REQUEST_START_RUN, /* The same from `fairverbs run`, whose flags replace the user's earlier
                          orders. */
    REQUEST_OPEN,      /* handle: a device; with the context page's memfd. See open_fd. The reply's
                          number says whether the caller is an operator. */
    REQUEST_GATE,   /* gate, with the page's memfd, after joining. The reply's number: isolation. */
    REQUEST_GOVERN, /* A gate has got its first QP, or lost its last: runs an epoch at once. */
    REQUEST_OPEN_CM, /* After joining. From its reply on, the connection is an rdma_cm channel. */
    REQUEST_FAULT,   /* fault */
    REQUEST_CAPTURE, /* capture, with a memfd of a struct capture_ring. It ends with the connection.
                      */

    REQUEST_ASSUME, /* terms.account. An operator becomes a mere member of it, before all else. */
    REQUEST_SET_ACCOUNT, /* terms. The reply's number says whether the daemon knows of the account.
                          */
    REQUEST_SET_TENANT,  /* terms */
    REQUEST_LIST_ACCOUNTS, /* device. So many of struct terms_row follow as the reply's number says.
                            */
    REQUEST_LIST_TENANTS,  /* The same. */
    REQUEST_QOS,           /* handle: a device; qos, which may change nothing. Reply: qos. */
    REQUEST_HOLD,          /* hold, from the gate of a real port. */

    REQUEST_ATTACH_VPORT, /* endpoint. Before joining: the connection moves to that virtual network.
                           */
    REQUEST_NETWORK,    /* network, with a document unless it only shows. The reply carries one. */
    REQUEST_LIST_RULES, /* For an operator. The reply carries a document. */

    /* On an open context. Those that make an object reply with its handle. */
    REQUEST_SHARE,   /* share, with a memfd: makes a segment. */
    REQUEST_UNSHARE, /* handle. Regions that used the segment are unmapped from then on. */
    REQUEST_ALLOC_PD,
    REQUEST_DEALLOC_PD,      /* handle */
    REQUEST_REGISTER_MR,     /* register_mr. The reply's number is the key. */
    REQUEST_ATTACH_MR,       /* attach_mr */
    REQUEST_DEREGISTER_MR,   /* handle */
    REQUEST_CREATE_CHANNEL,  /* The reply carries the socket's reading end, then its writing end. */
    REQUEST_DESTROY_CHANNEL, /* handle */
    REQUEST_CREATE_CQ,       /* create_cq */
    REQUEST_DESTROY_CQ,      /* handle */
    REQUEST_CREATE_QP,       /* create_qp. The reply's number is the QPN. */
    REQUEST_MODIFY_QP,       /* handle and modify_qp. Reply: qp. */
    REQUEST_QUERY_QP,        /* handle. Reply: qp. */
    REQUEST_DESTROY_QP,      /* handle */
    REQUEST_REREGISTER_MR,   /* handle and register_mr. The key stays. */
    REQUEST_ALLOC_MW,        /* alloc_mw. The reply's number is the key. */
    REQUEST_DEALLOC_MW,      /* handle */
    REQUEST_GROW_CQ,         /* handle and grow_cq. Reply's number: the new ring's first index. */
    REQUEST_MODERATE_CQ,     /* handle and moderate_cq */
    REQUEST_CREATE_SRQ,      /* create_srq */
    REQUEST_ARM_SRQ,         /* handle and srq_limit */
    REQUEST_QUERY_SRQ,       /* handle. The reply's number is the limit. */
    REQUEST_DESTROY_SRQ,     /* handle */
    REQUEST_FIND_PATH,       /* path. The reply's number says whether it leads to this host. */
    REQUEST_ATTACH_GROUP,    /* handle: a QP; group. The reply's number: how many it is in. */
    REQUEST_DETACH_GROUP,    /* The same. */
    REQUEST_MEET_CALL,       /* handle: a faulty verb. The reply's number: its errno, or zero. */
    REQUEST_KERNEL_COPIES,   /* page_address. The reply's number: enum staging_cause. */
    REQUEST_COUNT,
};

/* The descriptors in the reply to REQUEST_OPEN. */
enum open_fd {
    OPEN_FD_ENGINE_PAGE,
    OPEN_FD_WAKE_ENGINE, /* An eventfd. */
    OPEN_FD_WAKE_COPIER, /* A socket, which also ends when the daemon does. */
    OPEN_FD_ASYNC_READ,
    OPEN_FD_ASYNC_WRITE,
    OPEN_FD_COUNT,
};

#define NO_HANDLE UINT32_MAX

/* Where a queue lies in the memory that a context has shared. */
struct location {
    uint32_t segment;
    uint32_t offset;
};

struct share_request {
    uint64_t file_offset;
    uint64_t size;
    uint64_t address; /* Where the tenant has these bytes mapped. */
    /* For operators only: the file gets no seals, and its descriptor may be an O_PATH one. */
    uint64_t stays_unsealed;
};

struct register_mr_request {
    uint64_t address, iova, size;
    uint32_t pd;
    uint32_t access;
    uint32_t cause;       /* enum unmapped_cause */
    uint32_t keeps_pages; /* For a change that leaves the region on the pages that it has. */
};

/* Lets the engine reach, through the segment, whatever part of the region the segment covers. */
struct attach_mr_request {
    uint32_t mr;
    uint32_t segment; /* NO_HANDLE only changes the cause. */
    uint32_t cause;   /* enum unmapped_cause, for the rest of the region. */
};

struct alloc_mw_request {
    uint32_t pd;
    uint32_t type; /* enum ibv_mw_type */
};

struct create_cq_request {
    struct location memory;
    uint32_t depth;
    uint32_t channel;        /* Or NO_HANDLE. */
    uint32_t is_timestamped; /* The clock is read for each completion. */
};

/* The memory is laid out as a new CQ's, but only its ring is used. Indices run on. */
struct grow_cq_request {
    struct location memory;
    uint32_t depth;
};

struct create_srq_request {
    struct location memory;
    uint32_t depth, most_sges;
    uint32_t pd;
};

struct create_qp_request {
    struct location memory;
    struct ibv_qp_cap capacity;
    uint32_t pd, send_cq, receive_cq;
    uint32_t srq;        /* Or NO_HANDLE. */
    uint32_t type;       /* enum ibv_qp_type */
    uint32_t is_managed; /* Its requests run only once an ENABLE has let them. */
    uint32_t is_gates;   /* The gate's own, which faults pass by. */
};

struct modify_qp_request {
    struct ibv_qp_attr attributes;
    uint32_t mask;
    uint32_t path_rate_mbps; /* What the path's static rate means. Zero: no limit. */
};

/* A connection has at most one gate, which lasts as long as it does. */
struct gate_request {
    char device[LIMIT_NAME_SIZE];
    uint32_t port_number;
    uint32_t is_real; /* Otherwise it is one of the daemon's own devices. */
};

/* For one of the caller's own tenants, named as in struct tenant_spec. */
struct fault_request {
    char tenant[LIMIT_NAME_SIZE];
    uint64_t run_id;
    char device[LIMIT_NAME_SIZE]; /* Empty: every software device. */
    struct fault fault;
};

/* Of the caller's own tenants, present and future. */
struct capture_request {
    char tenant[LIMIT_NAME_SIZE]; /* Empty: all of them. */
    char device[LIMIT_NAME_SIZE]; /* Empty: every software device. */
    uint32_t snap_bytes;          /* The most to keep of a packet. */
};

struct terms_request {
    char account[LIMIT_NAME_SIZE]; /* For a tenant it may be empty, if the name is enough. */
    char tenant[LIMIT_NAME_SIZE];
    struct terms terms;
    uint64_t withdrawn; /* A bit for each term that goes back to its default. */
};

struct qos_request {
    struct qos_edit edit;
    uint64_t resets; /* Earlier commands are withdrawn first. */
};

/* All that a context on a real device is about to hold. */
struct hold_request {
    uint64_t amounts[QUOTA_COUNT];
    uint64_t is_past; /* It does already, so nothing is refused. */
};

enum network_action {
    NETWORK_SHOW,
    NETWORK_SHOW_CLUSTER,
    NETWORK_TRACE,
    NETWORK_TRY,
    NETWORK_APPLY,
};

struct network_request {
    uint32_t action;               /* enum network_action */
    char network[LIMIT_NAME_SIZE]; /* Unless it is empty, only this one's rules are applied. */
};

struct request {
    uint32_t type; /* enum request_type */
    uint32_t handle;
    union {
        struct tenant_spec join;
        struct gate_request gate;
        struct fault_request fault;
        struct capture_request capture;
        struct terms_request terms;
        struct qos_request qos;
        struct hold_request hold;
        struct network_request network;
        char endpoint[LIMIT_NAME_SIZE];
        char device[LIMIT_NAME_SIZE]; /* Empty: for each quota, the device where most is held. */
        struct share_request share;
        struct register_mr_request register_mr;
        struct attach_mr_request attach_mr;
        struct create_cq_request create_cq;
        struct create_qp_request create_qp;
        struct modify_qp_request modify_qp;
        struct alloc_mw_request alloc_mw;
        struct grow_cq_request grow_cq;
        struct ibv_moderate_cq moderate_cq;
        struct create_srq_request create_srq;
        uint32_t srq_limit;
        uint64_t page_address; /* Where the tenant has mapped its context page. */
        struct ibv_ah_attr path;
        union ibv_gid group;
    };
};

struct device_description {
    char name[LIMIT_NAME_SIZE];
    uint64_t guid;          /* In network order. */
    uint64_t link_rate_bps; /* Zero: as fast as memory. */
    uint32_t isolation;     /* enum isolation, never ISOLATION_AUTO. */
    uint32_t gid_count;
    union ibv_gid gids[LIMIT_GIDS];
    struct device_traits traits;
    uint64_t largest_region_bytes; /* Zero: any. A reply has this and `traits` within the quotas. */
    struct udp_address address;    /* With no port, it reaches only this host. */
    char interface[IF_NAMESIZE];
};

struct status_header {
    uint64_t now_ns; /* When the counters were read, all at once. */
    uint32_t daemon_pid;
    uint32_t port_count, tenant_count, gate_count;
    uint32_t real_isolation; /* enum isolation: what a real port gets. */
    uint32_t shows_all;      /* The caller is an operator. */
    char version[16];
    uint64_t descriptor_limit;
    struct engine_counters engine;
};

/* A process that has a gate on a real port. */
struct gate_status {
    uint32_t port; /* An index into the ports. */
    uint32_t pid;  /* As the daemon sees it. */
    uint64_t qps;
};

struct port_status {
    char device[LIMIT_NAME_SIZE];
    uint64_t link_rate_bps; /* Zero: as fast as memory, or real. */
    uint64_t is_real;
    uint32_t number;
    uint32_t isolation; /* enum isolation */
};

/* A software port's place on the network. Devices with the same address have the same counters. */
struct link_status {
    struct udp_address address;
    uint32_t mtu_bytes;
    struct link_counters counters;
};

/* One tenant on one port. */
struct tenant_status {
    uint64_t id; /* The tenant's, never reused by this daemon. */
    char name[LIMIT_NAME_SIZE];
    char account[LIMIT_NAME_SIZE];
    uint32_t port; /* An index into the ports. */
    uint32_t weight;
    uint32_t class; /* enum load_class */
    uint32_t class_is_pinned;
    struct tenant_limits limits;
    uint32_t contexts, qps, cqs, mrs;
    uint64_t registered_bytes;
    uint64_t moved_bytes; /* The part of those that the engine has mapped. */
    uint64_t unmapped_bytes[UNMAPPED_CAUSE_COUNT]; /* The rest. */
    uint64_t staged_bytes[STAGING_CAUSE_COUNT];    /* The part of the rest with no kernel copies. */
    struct tenant_counters counters;
    struct latencies latencies;
};

/* An account or a tenant, and the terms that are in force for it. */
struct terms_row {
    char account[LIMIT_NAME_SIZE];
    char tenant[LIMIT_NAME_SIZE]; /* Empty for an account. */
    uint64_t running;             /* An account's tenants; or whether the tenant is. */
    struct terms terms;
    uint64_t ordered; /* A bit for each term that a command has set. */
    uint64_t held[QUOTA_COUNT];
};

struct reply {
    int32_t error; /* 0 or a negative errno. */
    uint32_t handle;
    uint32_t number;
    union {
        struct reason reason; /* With an error; empty if the errno says it all. */
        struct device_description device;
        struct status_header status;
        struct ibv_qp_attr qp;
        struct qos qos;
    };
};
