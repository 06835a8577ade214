/* A queue pair of a software device. */
#pragma once

#include "tenant/fv0/mr/mr.h"
#include "tenant/fv0/queues/cq.h"
#include "tenant/fv0/queues/waiting.h"

/* Our side of a send or receive ring. */
struct work_queue {
    struct spinlock lock; /* Over posting. */
    _Atomic uint32_t posted;
    _Atomic uint32_t completed; /* Entries before this have been polled, and may be reused. */
    uint32_t depth;
    struct ring ring;
    struct soft_qp *qp;
    struct soft_cq *cq;
    struct list link; /* In that CQ. */
};

struct soft_qp {
    union {
        struct ibv_qp verbs;
        struct ibv_qp_ex extended;
        uint8_t room_for_newer_headers[2 * sizeof(struct ibv_qp_ex)];
    };
    struct soft_context *context;
    struct qp_page *page;
    struct ibv_qp_cap capacity;
    uint32_t plain_opcodes; /* Those that need no more than a send_wqe. */
    uint8_t forced_flags;   /* IBV_SEND_SIGNALED, with sq_sig_all. */
    struct work_queue send, receive;
    /* For copying small payloads as they are posted, under `send.lock`. */
    struct ring slots;
    struct readable_mr source; /* The last one used. */
    bool has_inbound;          /* A request before `inbound_end` may still write to memory. */
    uint32_t inbound_end;
    struct pingpong_detector pingpong;
    struct stopwatch stopwatch;

    /* A staged write that failed. Receives that completed after it were not really received. */
    struct {
        atomic_bool happened;
        bool is_reported;
        uint32_t seq;
    } failed_write;
    struct arena_block block;
    struct wr_builder *builder; /* For ibv_wr_*, or NULL. */
    uint32_t group_count;       /* Multicast groups that it is attached to. */
    uint32_t async_events;      /* Handed to the program. */
};

static inline struct soft_qp *soft_qp_of(struct ibv_qp *verbs)
{
    return container_of(verbs, struct soft_qp, verbs);
}

/* Frees a struct soft_qp, but not what it has in the arena. */
void qp_free(void *object);
