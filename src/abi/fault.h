/*
 * A fault that a user injects into one of the user's own tenants, on a software device. `fairverbs
 * fault` writes these structs, and the daemon validates them.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"

/* The verbs that can be made to fail, without the prefix `ibv_`. Each includes its `_ex` form. */
// clang-format off
#define FAULT_VERBS(X) \
    X(open_device) X(query_device) X(query_port) X(alloc_pd) X(dealloc_pd) \
    X(reg_mr) X(rereg_mr) X(dereg_mr) X(alloc_mw) X(create_comp_channel) \
    X(create_cq) X(resize_cq) X(destroy_cq) X(create_qp) X(modify_qp) X(query_qp) X(destroy_qp) \
    X(create_srq) X(destroy_srq) X(create_ah) X(attach_mcast) \
    X(post_send) X(post_recv) X(post_srq_recv) X(poll_cq) X(req_notify_cq)
// clang-format on

enum fault_verb {
#define X(name) VERB_##name,
    FAULT_VERBS(X)
#undef X
    VERB_COUNT,
};

/* The comments give the meanings of `subject` and `effect` in struct fault. */
enum fault_action {
    FAULT_CALL,     /* subject: a verb. effect: a positive errno. */
    FAULT_COMPLETE, /* effect: an ibv_wc_status. */
    FAULT_DELAY,    /* effect: nanoseconds. */
    FAULT_BREAK,    /* subject: a QP's number, or zero for all. */
    FAULT_PORT_DOWN,
    FAULT_PORT_UP,
    FAULT_CLEAR,
    FAULT_LOSS,
    FAULT_DUPLICATE,
    FAULT_REORDER,
    FAULT_ACTION_COUNT,
};

#define FAULT_LONGEST_DELAY_NS (60 * SECOND)
#define FAULT_LARGEST_ERRNO 4095
/* The value of `chance` that means a probability of 1. */
#define FAULT_ALWAYS (UINT64_C(1) << 32)

/* Selects the calls, requests or packets that a fault affects, counted from its injection. */
struct fault_trigger {
    uint64_t nth;    /* If nonzero, only the nth is affected, counting from 1. */
    uint64_t chance; /* Otherwise each is affected with the probability chance / FAULT_ALWAYS. */
    uint64_t seed;   /* Makes the random choice repeatable. */
};

struct fault {
    uint32_t action; /* enum fault_action */
    uint32_t subject;
    uint64_t effect;
    struct fault_trigger trigger;
};
