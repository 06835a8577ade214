/*
 * What a polling thread does with its core when there are more pollers than cores. Verbs programs
 * spin, and two that spin on one core take a scheduler tick for each hop.
 * docs/internals/sharing-cores.md has the rules. Nothing here affects results, only timing, so its
 * hints need no locks.
 */
#pragma once

#include "tenant/fv0/queues/cq.h"

struct soft_qp;

/* What a QP's recent posts suggest about how its program waits. */
struct pingpong_detector {
    _Atomic uint32_t last_size;
    /* For a program that WRITEs, polls that completion, and then spins on memory for an answer. */
    atomic_bool expects_reply;
    _Atomic uint32_t landed_at_post;
    uint64_t deferred_since_ns;
    uint8_t misses;           /* Holds in a row that no answer ended. */
    _Atomic uint32_t backoff; /* Answered WRITEs to let pass before the next hold. */
};

/* A poll that gives the thread completions sets this, and its next round of empty polls clears it.
 */
extern _Thread_local bool waiting_got_completions __attribute__((tls_model("initial-exec")));

/* `index` is the last request of a post. Call before it is published. */
void waiting_note_post(struct soft_qp *qp, uint32_t index, int64_t size);
void waiting_note_send_completion(struct soft_qp *qp, const struct cqe *entry);

/* Whether to keep back the only completion in the QP's send CQ. Hold that CQ's lock. */
bool waiting_defers(struct soft_qp *qp, const struct cqe *entry);

/* After a poll that gave the program nothing, with `backlog_bytes` still to be sent. */
void waiting_after_empty_poll(struct soft_cq *cq, uint64_t backlog_bytes);

/* Offers the core to others, and keeps off the engine's. */
void waiting_yield(const struct soft_context *context);
