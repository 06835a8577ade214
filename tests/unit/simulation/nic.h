/* A model of a NIC on virtual time. It models only how long each request waits. */
#pragma once

#include "base/clock.h"
#include "base/list.h"
#include "governor/policy.h"

enum arbiter {
    /* QPs take turns, as on fv0. A turn is one request, or a run of small requests. */
    ARBITER_TURNS,
    ARBITER_FIFO, /* One FIFO for each direction, as in front of a bottleneck. */
};

struct nic_request {
    enum {
        NIC_TRANSFER,
        NIC_WAIT,
        NIC_ENABLE
    } kind;
    uint64_t id, size_bytes;
    uint64_t ticket; /* The count that a WAIT waits for, or that an ENABLE advances to. */
    bool signalled;
    uint64_t posted_ns, done_ns;
};

#define NIC_QP_DEPTH 8192

struct nic_qp {
    enum direction direction;
    uint64_t *passed_tickets; /* One count for all the QPs of a process. */
    struct nic_request requests[NIC_QP_DEPTH];
    uint64_t posted, served, polled;
    uint64_t busy_ns; /* The port's time that its transfers have used. */
    struct list link; /* In a queue of the NIC while it has requests to serve. */
};

struct nic {
    enum arbiter arbiter;
    uint64_t rate_bps, base_rtt_ns;
    struct wire {
        struct list qps;
        struct list *last; /* The link of the QP that was served last. */
        uint64_t free_ns;
    } wires[DIRECTION_COUNT];
    struct list paused;
};

void nic_init(struct nic *nic, enum arbiter arbiter, uint64_t rate_bps, uint64_t base_rtt_ns);
void nic_qp_init(struct nic_qp *qp, enum direction direction, uint64_t *passed_tickets);
void nic_post(struct nic *nic, struct nic_qp *qp, struct nic_request request, uint64_t now_ns);
/* Serves what is due, and returns when there will be more to serve. */
uint64_t nic_run(struct nic *nic, uint64_t now_ns);
/* When the QP's next completion appears, if that is known yet; otherwise NEVER. */
uint64_t nic_completion_ns(struct nic_qp *qp);
/* The next signalled request that is done, or NULL. */
const struct nic_request *nic_poll(struct nic_qp *qp, uint64_t now_ns);
