/*
 * XRC domains, and the state that makes a QP an XRC receive QP.
 *
 * A receive QP has no queues and no PD. Each request names an SRQ of the QP's domain, which may be
 * in any process, and is executed with that SRQ's PD, receives and CQ. transport/xrc_select.h makes
 * that choice.
 *
 * Several contexts may each hold a handle of a receive QP, and the QP lives until the last handle
 * has gone. The oldest holder is the QP's `context`, whose tenant pays for the QP's turns.
 * control/xrc_qp_verbs.c moves the QP to the next holder when the oldest leaves.
 *
 * Session threads use these structs under the directory's `xrc_lock`, and change a receive QP only
 * inside an engine_call(). The engine's thread only compares pointers to domains.
 */
#pragma once

#include "host/nic/verbs/context.h"

/*
 * Contexts that open the same file share a domain only if they also have the same device, account
 * and network endpoint. Programs use well-known paths, so a file alone must not join two accounts.
 */
struct xrc_domain {
    struct list link; /* In the directory, if the domain belongs to a file. */
    dev_t file_device;
    ino_t file_inode;
    const struct port *port;
    struct vport vport;
    uint32_t handles;
};

/* A context's handle of a domain. */
struct xrcd {
    struct xrc_domain *domain;
    int fd; /* Keeps the file's inode number from being reused. -1 if the domain has no file. */
    uint32_t users; /* The context's SRQs and handles of QPs in the domain. */
};

/* A context's handle of a receive QP. */
struct xrc_holder {
    struct list link;
    struct context *context;
    struct xrcd *xrcd;
    struct event_source async_event; /* Carries the handle. */
};

struct xrc_receiver {
    struct qp *qp;
    struct xrc_domain *domain;
    struct list holders; /* Oldest first. */
    uint32_t holder_count;
    struct list srq_link; /* In the `selecting_qps` of the QP's `srq`, if the QP has one. */
    /* An empty PD and empty queues, so that the code of ordinary QPs needs no special case. */
    struct pd pd;
    alignas(CACHE_LINE) uint8_t queues[];
};
