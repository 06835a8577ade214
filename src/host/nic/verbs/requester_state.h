/* The part of a QP that transport/requester.c works on. Only the engine's thread uses this state.
 */
#pragma once

#include "host/nic/verbs/cq.h"
#include "host/nic/verbs/send_work.h"

struct qp;

struct requester {
    /* Ring indices. Requests from `completed` to `executed` wait for their staged writes to land.
     */
    uint32_t completed, executed;
    uint32_t offset;   /* Into the request at `executed`. */
    bool has_current;  /* Whether `work` and `message` hold that request. */
    bool is_fast_path; /* That request takes the fast path. */
    bool follows_write;
    uint8_t timeouts, rnr_waits; /* Of that request. */
    enum ibv_wc_status failure;  /* The same. It is told once all before it have completed. */
    struct qp *peer;
    uint64_t peer_epoch; /* When that was looked up. */
    struct mr_lookup lookup;
    uint32_t enabled; /* A managed QP stops at this index. */
    struct cq_waiter waiter;
    struct timer backoff_timer;
    struct dma_queue dma; /* Its tags are ring indices. */
    struct read_ahead {
        uint32_t index, offset;
    } ahead;
    struct message message;
    struct send_work work;

    /* For the slow path. */
    struct bucket bucket;
    struct timer pause_timer;           /* Until the bucket's debt is paid, or a delay is over. */
    uint64_t delayed_ns;                /* A fault holds the request back until then. */
    enum ibv_wc_status injected_status; /* What a fault has given the next new request. */
    bool is_gathered;                   /* The datagram. */
    bool is_lost;                       /* The rest of the UC message goes nowhere. */
    uint32_t next_member;               /* Of the datagram's multicast group. */
    struct atomic_state atomic;
    uint32_t capture_mtu; /* Zero unless the request is being captured. */
    bool has_action;      /* The fault's action for this request, or this copy of a datagram, has
                                   been drawn. */
    enum packet_action action;

    /*
     * On RC to another host, `executed` goes back when packets are lost. Requests before `answered`
     * have been acknowledged, those before `issued` sent whole at least once, and those before
     * `begun` taken up.
     */
    bool awaits_acks;
    uint32_t acked, sent, started;
};

static inline bool requester_is_rewound(const struct requester *requester)
{
    return unlikely(requester->awaits_acks) &&
           counter_before(requester->executed, requester->started);
}
