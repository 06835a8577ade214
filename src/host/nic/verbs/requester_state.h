/*
 * The part of a QP that transport/requester.c works on. That file explains the indices. Only the
 * engine's thread uses this state.
 */
#pragma once

#include "host/nic/verbs/cq.h"
#include "host/nic/verbs/send_work.h"
#include "sched/delay_line.h"

struct qp;

/* A QP's state in the model of a NIC's timing. See transport/timing_model.h. */
struct model_state {
    struct delay_line requests, responses;
    struct timer timer;     /* Fires when either delay line releases a request. */
    struct bucket messages; /* The QP's message rate. */
    bool is_backlogged;     /* A request has been waiting ever since the previous request began. */
    uint64_t cache_load;    /* The port's `cache_loads` when the QP was last loaded, or zero. */
};

struct requester {
    /* Every index is a free-running index into the send queue. */
    uint32_t completed; /* The next request to complete. */
    uint32_t executed;  /* The current request. */
    uint32_t offset;    /* The bytes of the current request that have been sent. */
    bool has_current;   /* Whether `work` and `message` hold the current request. */
    bool is_fast_path;  /* The current request takes the fast path. */
    /* The last request was not a READ, so a READ must wait for its writes to land. */
    bool follows_write;
    bool delays_completions;     /* The port has a delay, and the QP is RC. */
    uint8_t timeouts, rnr_waits; /* The retries that the current request has used on loopback. */
    /* The current request's error, which is reported once all earlier requests have completed. */
    enum ibv_wc_status failure;
    struct qp *peer;     /* The connected QP on this host, or NULL. */
    uint64_t peer_epoch; /* The epoch in which `peer` was looked up. */
    struct mr_lookup lookup;
    uint32_t enabled;           /* A managed QP stops at this index. */
    struct cq_waiter waiter;    /* For a WAIT request. */
    struct timer backoff_timer; /* Set while the QP waits to retry. */
    struct dma_queue dma;       /* The tags are indices into the send queue. */
    /* How far the fetching of staged sources has got. */
    struct read_ahead {
        uint32_t index, offset;
    } ahead;
    struct message message;
    struct send_work work;

    /* Only the slow path uses the members below. */
    struct bucket bucket;     /* The QP's own rate limit. */
    struct timer pause_timer; /* Fires when `bucket` is out of debt, or an injected delay ends. */
    uint64_t delayed_ns;      /* An injected delay holds the newest request until this time. */
    /* The status with which an injected fault fails the next new request. */
    enum ibv_wc_status injected_status;
    bool is_gathered;     /* The whole datagram has been copied to the QP's `packet`. */
    bool is_lost;         /* The rest of the UC message is discarded. */
    uint32_t next_member; /* The next member of the multicast group to deliver to. */
    struct atomic_state atomic;
    uint32_t capture_mtu; /* Zero unless the request is being captured. */
    /* The packet hook has chosen `action` for this request, or for this copy of a datagram. */
    bool has_action;
    enum packet_action action;

    /* Only for RC to another host, where `executed` moves back after a loss. */
    bool awaits_acks;
    uint32_t acked;   /* The first request that is not wholly acknowledged. */
    uint32_t sent;    /* The first request that has never been sent whole. */
    uint32_t started; /* The first request that has never been loaded. */

    struct model_state model;
};

/*
 * Whether the request at `executed` has been loaded before, so that loading it again is part of a
 * retransmission.
 */
static inline bool requester_is_rewound(const struct requester *requester)
{
    return unlikely(requester->awaits_acks) &&
           counter_before(requester->executed, requester->started);
}

/* Whether an earlier request may still write to memory, or fail. */
static inline bool requester_has_unfinished(const struct requester *requester)
{
    /* A request whose completion only waits in a delay line has finished. */
    return requester->completed != requester->executed &&
           (!requester->delays_completions || requester->awaits_acks ||
            !list_is_empty(&requester->dma.writes) || requester->dma.error);
}
