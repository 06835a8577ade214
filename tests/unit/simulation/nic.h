/* A model of a NIC on virtual time: what a request waits for, and nothing else. */
#pragma once

#include "base/clock.h"
#include "base/list.h"
#include "governor/policy.h"

enum arbiter {
    ARBITER_TURNS, /* QPs take turns on one wire, as on fv0: a request, or a run of small ones. */
    ARBITER_FIFO,  /* One queue for each direction, as before a bottleneck. */
};

struct nic_request {
    enum {
        NIC_TRANSFER,
        NIC_WAIT,
        NIC_ENABLE
    } kind;
    uint64_t id, size_bytes;
    uint64_t ticket; /* What a WAIT waits for, and an ENABLE passes. */
    bool signalled;
    uint64_t posted_ns, done_ns;
};

#define NIC_QP_DEPTH 8192

struct nic_qp {
    enum direction direction;
    uint64_t *passed_tickets; /* One count for all the QPs of a process. */
    struct nic_request requests[NIC_QP_DEPTH];
    uint64_t posted, served, polled;
    uint64_t busy_ns; /* The time that its requests, WAITs apart, have had of the port. */
    struct list link; /* While it has requests to serve. */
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
