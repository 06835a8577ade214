/*
 * What a polling thread does with its core when pollers outnumber the cores. Verbs programs spin,
 * and if two spinning threads share a core, each message between them waits until the scheduler
 * switches threads. docs/internals/sharing-cores.md has the rules.
 *
 * These functions run on the program's posting and polling threads, and the context thread calls
 * waiting_yield(). They affect only timing, so the hints that they share are relaxed atomics. The
 * send CQ's lock protects only the state of a deferral that is under way.
 */
#pragma once

#include "tenant/fv0/queues/cq.h"

struct soft_qp;

/*
 * Detects a program that posts a WRITE, polls its completion, and then spins on memory for the
 * peer's reply.
 */
struct pingpong_detector {
    _Atomic uint32_t last_size; /* The last request's size, to estimate the backlog. */
    /* The last post fits that pattern, so its completion is to be deferred. */
    atomic_bool expects_reply;
    _Atomic uint32_t landed_at_post; /* The QP's count of inbound WRITEs at that post. */
    uint64_t deferred_since_ns;      /* Under the send CQ's lock, as is `misses`. */
    uint8_t misses;                  /* Consecutive deferrals that timed out. */
    _Atomic uint32_t backoff; /* How many more WRITEs must get a reply before the next deferral. */
};

/* Set when a poll gives this thread completions, and cleared by its next round of empty polls. */
extern _Thread_local bool waiting_got_completions __attribute__((tls_model("initial-exec")));

/* `index` is the last request of a post. Call this before the engine can see the request. */
void waiting_note_post(struct soft_qp *qp, uint32_t index, int64_t size);
void waiting_note_send_completion(struct soft_qp *qp, const struct cqe *entry);

/* Whether to defer `entry`, the only completion in the send CQ of a QP that `expects_reply`. Any
 * inbound WRITE on the QP counts as the reply. The caller holds the CQ's lock. */
bool waiting_defers(struct soft_qp *qp, const struct cqe *entry);

/* Call after a poll that found nothing. `backlog_bytes` is what the program has yet to send. */
void waiting_after_empty_poll(struct soft_cq *cq, uint64_t backlog_bytes);

/* Yields the core, after moving off the engine's core if need be. */
void waiting_yield(const struct soft_context *context);
