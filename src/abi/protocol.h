/*
 * The protocol of the control socket, a SOCK_SEQPACKET socket. The protocol is private: the client
 * and the daemon must have the same version.
 *
 * 1. Each side sends a greeting. The client passes /proc/self/ns/pid with its greeting.
 * 2. The daemon sends a reply that admits the client, or gives the reason for refusing.
 * 3. The client sends one request at a time, and the daemon answers each with one reply.
 *
 * The client writes struct request and every struct *_request, and the daemon trusts none of their
 * fields. The daemon writes struct reply and the structs that describe devices, status and terms.
 */
#pragma once

#include <infiniband/verbs.h>

#include "abi/counters.h"
#include "abi/datapath.h"
#include "abi/device_traits.h"
#include "abi/fault.h"
#include "abi/inventory.h"
#include "abi/ip_interface.h"
#include "abi/limits.h"
#include "abi/memory_path.h"
#include "abi/network.h"
#include "abi/qos.h"
#include "abi/regions.h"
#include "abi/tenant_spec.h"
#include "abi/terms.h"
#include "base/log.h"
#include "base/stopwatch.h"

/* Raise this version with any change to a message or a layout in this folder. */
#define PROTOCOL_VERSION 14
#define PROTOCOL_MAGIC 0x46565242

/*
 * The gate of a real port outlives its daemon, and must be able to rejoin a daemon of a later
 * release. So the gate greets with a separate version, which covers only the requests and layouts
 * that gate_page.h pins.
 */
#define GATE_PROTOCOL_VERSION 1
#define GATE_PROTOCOL_MAGIC 0x46564754

/* This layout must never change, so that any two versions can recognize a mismatch. */
struct greeting {
    uint32_t magic;
    uint32_t version;
};

/*
 * Each comment begins with the members of struct request that the request uses. "Reply" names the
 * members of struct reply that carry the result.
 */
enum request_type {
    /*
     * handle: a device's index. Reply: device, or -ENODEV past the last device; in `number`,
     * whether an injected fault has taken the port down for the connection's tenant.
     */
    REQUEST_DESCRIBE_DEVICE,
    /* Reply: status, and in `number` the connection's tenant. The arrays of ipc/status.h follow. */
    REQUEST_STATUS,
    /* join. Adds the connection to a tenant, which exists for as long as it has a connection. */
    REQUEST_JOIN,
    /* join. Like REQUEST_JOIN, but the flags of `fairverbs run` replace the user's overrides. */
    REQUEST_START_RUN,
    /*
     * handle: a device's index. Opens a context, and passes the memfd of its page. Reply: the
     * descriptors of enum open_fd, and in `number` whether the caller is an operator.
     */
    REQUEST_OPEN,
    /* gate. Passes the gate page's memfd, after joining. Reply: in `number`, an enum isolation. */
    REQUEST_GATE,
    /* Runs a governor epoch at once, because a gate has got its first QP or lost its last. */
    REQUEST_GOVERN,
    /* handle: a device's index. After joining, makes the connection an rdma_cm channel. */
    REQUEST_OPEN_CM,
    REQUEST_FAULT, /* fault */
    /* capture. Passes the memfd of a struct capture_ring. The capture ends with the connection. */
    REQUEST_CAPTURE,

    /*
     * terms.account. Turns an operator's connection into that of an ordinary member of the account.
     * It must precede all other requests.
     */
    REQUEST_ASSUME_ACCOUNT,
    REQUEST_SET_ACCOUNT, /* terms. Reply: in `number`, whether `reason` holds a warning. */
    REQUEST_SET_TENANT,  /* terms */
    /* device. Reply: in `number`, how many messages of struct terms_row follow. */
    REQUEST_LIST_ACCOUNTS,
    REQUEST_LIST_TENANTS, /* Like REQUEST_LIST_ACCOUNTS. */
    REQUEST_QOS, /* handle: a device's index; qos, which may be an empty edit. Reply: qos. */
    REQUEST_CHARGE_QUOTAS, /* hold. The gate of a real port charges its objects to the account's
                              quotas. */

    /* endpoint. Before joining, attaches the connection to a virtual network's endpoint. */
    REQUEST_ATTACH_VPORT,
    /* network. Passes a document, unless the action only shows. The reply passes a document. */
    REQUEST_NETWORK,
    REQUEST_LIST_RULES, /* Only for an operator. The reply passes a document. */
    /*
     * handle: a device's index; inventory. Reply: inventory. Unless `number` is zero, one message
     * with that many of struct inventory_row follows.
     */
    REQUEST_LIST_OBJECTS,
    REQUEST_READ_TERMS,     /* Reply: terms, those of the caller's account. */
    REQUEST_REMOVE_ACCOUNT, /* terms.account. Removes its overrides, and those of its tenants. */
    REQUEST_REMOVE_TENANT,  /* terms.account and terms.tenant */
    REQUEST_IP,             /* handle: an enum ip_action, which describes the rest. */
    REQUEST_DATAPATH,       /* handle: an enum datapath_action, which describes the rest. */

    /*
     * The remaining requests need an open context. A request that creates an object gets the
     * object's handle in the reply.
     */
    REQUEST_SHARE,   /* share. Passes a memfd, which becomes a segment. */
    REQUEST_UNSHARE, /* handle: a segment. Regions that used the segment become unmapped. */
    REQUEST_ALLOC_PD,
    REQUEST_DEALLOC_PD,      /* handle */
    REQUEST_REGISTER_MR,     /* register_mr. Reply: in `number`, the key. */
    REQUEST_ATTACH_MR,       /* attach_mr */
    REQUEST_DEREGISTER_MR,   /* handle */
    REQUEST_CREATE_CHANNEL,  /* The reply passes the socket's reading end. */
    REQUEST_BORROW_CHANNEL,  /* handle. The reply passes the socket's writing end. */
    REQUEST_DESTROY_CHANNEL, /* handle */
    REQUEST_CREATE_CQ,       /* create_cq */
    REQUEST_DESTROY_CQ,      /* handle */
    REQUEST_CREATE_QP,       /* create_qp. Reply: in `number`, the QPN. */
    REQUEST_MODIFY_QP,       /* handle and modify_qp. Reply: qp. */
    REQUEST_QUERY_QP,        /* handle. Reply: qp. */
    REQUEST_DESTROY_QP,      /* handle */
    REQUEST_REREGISTER_MR,   /* handle and register_mr. The key does not change. */
    REQUEST_ALLOC_MW,        /* alloc_mw. Reply: in `number`, the key. */
    REQUEST_DEALLOC_MW,      /* handle */
    REQUEST_GROW_CQ,      /* handle and grow_cq. Reply: in `number`, the new ring's first index. */
    REQUEST_MODERATE_CQ,  /* handle and moderate_cq */
    REQUEST_CREATE_SRQ,   /* create_srq. Reply: in `number`, an XRC SRQ's number. */
    REQUEST_MODIFY_SRQ,   /* handle and modify_srq */
    REQUEST_QUERY_SRQ,    /* handle. Reply: in `number`, the SRQ's limit. */
    REQUEST_DESTROY_SRQ,  /* handle */
    REQUEST_FIND_PATH,    /* path. Reply: in `number`, whether the destination is on this host. */
    REQUEST_ATTACH_GROUP, /* handle: a QP; group. Reply: in `number`, the QP's count of groups. */
    REQUEST_DETACH_GROUP, /* Like REQUEST_ATTACH_GROUP. */
    /* handle: an enum fault_verb. Reply: in `number`, the errno to inject, or zero. */
    REQUEST_CHECK_FAULT,
    /*
     * page_address. Asks the engine to make kernel copies. Reply: in `number`, an enum
     * staging_cause.
     */
    REQUEST_KERNEL_COPIES,
    /* Passes the memfd of the large bounce buffer. A context needs that buffer for a UD QP. */
    REQUEST_ADD_BOUNCE,
    REQUEST_OPEN_XRCD,           /* open_flags. Passes the domain's file, if the domain has one. */
    REQUEST_CLOSE_XRCD,          /* handle */
    REQUEST_CREATE_XRC_RECEIVER, /* handle: an XRC domain. Reply: in `number`, the QPN. */
    REQUEST_OPEN_XRC_RECEIVER,   /* handle: an XRC domain; qp_number */
    /*
     * handle: a QP; overrun_cq. The gate has found no room in that CQ for a send completion of the
     * QP, so the CQ and the QP fail as they would have without the gate.
     */
    REQUEST_OVERRUN_CQ,
    REQUEST_COUNT,
};

/* The descriptors in the reply to REQUEST_OPEN. */
enum open_fd {
    OPEN_FD_ENGINE_PAGE,
    OPEN_FD_WAKE_ENGINE,         /* An eventfd. */
    OPEN_FD_WAKE_CONTEXT_THREAD, /* A socket. Its end of file also tells of the daemon's death. */
    OPEN_FD_ASYNC_READ,
    OPEN_FD_ASYNC_WRITE,
    OPEN_FD_COUNT,
};

#define NO_HANDLE UINT32_MAX

/* The place of a queue in a segment that the context has shared. */
struct location {
    uint32_t segment;
    uint32_t offset;
};

struct share_request {
    uint64_t file_offset;
    uint64_t size;
    uint64_t address; /* The address of these bytes in the tenant. */
    /* Only for operators: the file gets no seals, and the descriptor may be an O_PATH one. */
    uint64_t stays_unsealed;
};

struct register_mr_request {
    uint64_t address, iova, size;
    uint32_t pd;
    uint32_t access;
    uint32_t cause;       /* enum unmapped_cause */
    uint32_t keeps_pages; /* For a reregistration that leaves the region on its present pages. */
};

/* Gives the engine direct access to the part of a region that a segment covers. */
struct attach_mr_request {
    uint32_t mr;
    uint32_t segment; /* With NO_HANDLE, the request changes only the cause. */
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
    uint32_t is_timestamped; /* The engine must read the clock for each completion. */
};

/*
 * The memory has the layout of a new CQ, but only its ring is used. The CQ keeps its page, and its
 * indices continue.
 */
struct grow_cq_request {
    struct location memory;
    uint32_t depth;
};

struct create_srq_request {
    struct location memory;
    uint32_t depth, max_sges;
    uint32_t pd;
    uint32_t is_xrc;
    uint32_t xrcd, cq; /* Only for an XRC SRQ. */
};

/*
 * With IBV_SRQ_MAX_WR, the SRQ moves to new memory, into which the library has copied the receives
 * that are waiting. The indices continue.
 */
struct modify_srq_request {
    uint32_t mask; /* enum ibv_srq_attr_mask */
    uint32_t limit;
    struct location memory;
    uint32_t depth;
};

struct create_qp_request {
    struct location memory;
    struct ibv_qp_cap capacity;
    uint32_t pd, send_cq, receive_cq;
    uint32_t srq;              /* Or NO_HANDLE. */
    uint32_t type;             /* enum ibv_qp_type */
    uint32_t is_managed;       /* The QP executes a request only after an ENABLE has released it. */
    uint32_t is_gate_internal; /* The QP is internal to the gate, so injected faults skip it. */
};

struct modify_qp_request {
    struct ibv_qp_attr attributes;
    uint32_t mask;
    uint32_t path_rate_mbps; /* The path's static rate in Mb/s. Zero means no limit. */
};

/* A connection has at most one gate, which ends with the connection. */
struct gate_request {
    char device[LIMIT_NAME_SIZE];
    uint32_t port_number;
    uint32_t is_real; /* Zero for one of the daemon's software devices. */
};

/* `tenant` and `run_id` select one of the caller's tenants, as in struct tenant_spec. */
struct fault_request {
    char tenant[LIMIT_NAME_SIZE];
    uint64_t run_id;
    char device[LIMIT_NAME_SIZE]; /* Empty: every software device. */
    struct fault fault;
};

/* Captures packets of the caller's tenants, including tenants that start later. */
struct capture_request {
    char tenant[LIMIT_NAME_SIZE]; /* Empty: all of the caller's tenants. */
    char device[LIMIT_NAME_SIZE]; /* Empty: every software device. */
    uint32_t snap_bytes;          /* The most bytes to keep of each packet. */
};

struct terms_request {
    char account[LIMIT_NAME_SIZE]; /* May be empty if `tenant` alone identifies a tenant. */
    char tenant[LIMIT_NAME_SIZE];
    struct terms terms;
};

struct qos_request {
    struct qos_edit edit;
    uint64_t resets; /* Remove all earlier overrides before applying the edit. */
};

/* The totals that a context on a real device is about to hold, by enum quota. */
struct quota_charge_request {
    uint64_t amounts[QUOTA_COUNT];
    uint64_t is_already_held; /* The context holds these amounts already, so the daemon must not
                                 refuse. */
};

enum network_action {
    NETWORK_SHOW,
    NETWORK_SHOW_HOST, /* Like NETWORK_SHOW, but in a cluster shows only this host's slice. */
    NETWORK_SHOW_CLUSTER,
    NETWORK_TRACE,
    NETWORK_TRY, /* Like NETWORK_APPLY, but only reports what would change. */
    NETWORK_APPLY,
};

struct network_request {
    uint32_t action;               /* enum network_action */
    char network[LIMIT_NAME_SIZE]; /* If set, only this network's rules are applied. */
    uint32_t is_router;            /* `network` names a router, whose owner's keys are applied. */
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
        struct quota_charge_request hold;
        struct network_request network;
        struct inventory_request inventory;
        char endpoint[LIMIT_NAME_SIZE];
        struct datapath_tap tap;
        /* Empty: report the highest usage of each quota on any device. */
        char device[LIMIT_NAME_SIZE];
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
        struct modify_srq_request modify_srq;
        uint32_t open_flags; /* O_CREAT and O_EXCL. */
        uint32_t qp_number;
        uint32_t overrun_cq;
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
    /* Zero: no limit. In a reply, this field and `traits` are lowered to the account's quotas. */
    uint64_t largest_region_bytes;
    struct udp_address address; /* Without a UDP port, the device reaches only this host. */
    char interface[IF_NAMESIZE];
};

struct status_header {
    uint64_t now_ns; /* The instant at which all counters were read. */
    uint32_t daemon_pid;
    uint32_t port_count, tenant_count, gate_count;
    uint32_t real_isolation; /* enum isolation: the mode for real ports. */
    uint32_t shows_all;      /* The caller is an operator, and sees every tenant. */
    char version[16];
    uint64_t descriptor_limit;
    uint64_t capacity_bps; /* For an operator: the most that all minimums may total, if known. */
    uint64_t latency_target_ns; /* Zero if there is none. */
    struct engine_counters engine;
};

/* A process that has a gate on a real port. */
struct gate_status {
    uint32_t port; /* An index into the ports. */
    uint32_t pid;  /* In the daemon's PID namespace. */
    uint64_t qps;
};

struct port_status {
    char device[LIMIT_NAME_SIZE];
    uint64_t link_rate_bps; /* Zero for a real port, and for a port as fast as memory. */
    struct port_model model;
    uint64_t is_real;
    uint32_t number;
    uint32_t isolation; /* enum isolation */
};

/* The UDP link of a software port. Devices that share an address share these counters. */
struct link_status {
    struct udp_address address;
    uint32_t mtu_bytes;
    struct link_counters counters;
};

/* One tenant on one port. */
struct tenant_status {
    uint64_t id; /* The tenant's id, which this daemon never reuses. */
    char name[LIMIT_NAME_SIZE];
    char account[LIMIT_NAME_SIZE];
    uint32_t port; /* An index into the ports. */
    uint32_t weight;
    uint32_t class; /* enum load_class */
    uint32_t class_is_pinned;
    uint64_t requires_gate; /* The account's term. */
    struct tenant_limits limits;
    uint32_t contexts, qps, cqs, mrs;
    uint64_t registered_bytes;
    uint64_t moved_bytes; /* The registered bytes that the engine has mapped. */
    uint64_t unmapped_bytes[UNMAPPED_CAUSE_COUNT]; /* The other registered bytes, by cause. */
    /* The unmapped bytes for which the engine cannot make kernel copies, by cause. */
    uint64_t staged_bytes[STAGING_CAUSE_COUNT];
    struct tenant_counters counters;
    struct latencies latencies;
};

/* An account or a tenant, and the terms that are in force for it. */
struct terms_row {
    char account[LIMIT_NAME_SIZE];
    char tenant[LIMIT_NAME_SIZE]; /* Empty for an account. */
    uint64_t running; /* An account's count of tenants, or whether a tenant is running. */
    struct terms terms;
    uint64_t overridden;        /* A bit for each term that a command has overridden. */
    uint64_t held[QUOTA_COUNT]; /* An account's usage, by enum quota. */
};

struct reply {
    int32_t error; /* 0 or a negative errno. */
    uint32_t handle;
    uint32_t number;
    union {
        struct reason reason; /* With an error, it is empty if the errno explains enough. */
        struct device_description device;
        struct status_header status;
        struct inventory_reply inventory;
        struct ibv_qp_attr qp;
        struct qos qos;
        struct terms terms;
        struct ip_description ip;
    };
};
