/*
 * A context has a gate for each thread that posts to it, so that threads with their own QPs and CQs
 * share no lock. Each gate has its own links to the daemon. The governor divides a tenant's share
 * among these gates, as it does among the gates of different processes. placement.h says which gate
 * serves a CQ.
 *
 * Any thread may use any gate, under the gate's `lock`. A gate lasts as long as its context.
 */
#pragma once

#include "base/clock.h"
#include "tenant/wrapper/context.h"
#include "tenant/wrapper/daemon_link.h"

struct thread_gate {
    /* Covers the gate, and the data-path state of its CQs and QPs. Nothing sleeps under it. */
    alignas(CACHE_LINE) struct spinlock lock;
    atomic_bool has_work; /* gate_has_work(), as of the last call. */

    /* For the progress thread. */
    bool has_held;  /* A call has left requests held since that thread's last check. */
    bool is_parked; /* That thread will not check this gate until it is woken. */
    uint32_t calls; /* Counts the program's posts and polls. */

    uint32_t index; /* In the context's `gates` and `owners`. */
    struct gated_context *context;
    struct gate gate;
    struct daemon_link ports[GATED_MAX_PORTS];
    uint32_t port_count;
    struct gate_control preemption; /* Only in the mode `preempt`. */
};

/*
 * Adds a gate to the context, which must have room. Returns 0 or a negative errno. The first gate
 * may be without a daemon, and then shapes nothing. Hold the context's `control`, or be the only
 * thread that can reach the context.
 */
int thread_gate_add(struct gated_context *context);

/* The gate must have no CQ. */
void thread_gate_free(struct thread_gate *gate);

void thread_gate_after_fork(struct thread_gate *gate);

/* Tells the daemon if a port has gained its first QP or lost its last. Hold `control`. */
void thread_gate_report_qps(struct thread_gate *gate);

/* Whether any of the context's gates had work at its last call. */
bool thread_gates_have_work(const struct gated_context *context);

/* The gate that the thread owns, or NULL. */
static inline struct thread_gate *thread_gate_find(const struct gated_context *context,
                                                   pthread_t thread)
{
    for (uint32_t i = 0; i < context->gate_count; i++) {
        if (atomic_load_explicit(&context->owners[i], memory_order_relaxed) == thread)
            return context->gates[i];
    }
    return NULL;
}

/*
 * Begins one of the program's calls, with `lock` held, and loads any new policy. Returns the time
 * to pass to the gate, which is zero if the gate has nothing to time.
 */
static inline uint64_t thread_gate_begin_call(struct thread_gate *gate)
{
    gate->calls++;
    return gate_refresh(&gate->gate) ? clock_now_ns() : 0;
}

/* Releases `lock`, and wakes the progress thread if a parked gate is left with held requests. */
static inline void thread_gate_end_call(struct thread_gate *gate)
{
    bool has_work = gate_has_work(&gate->gate);
    bool must_wake = has_work && gate->is_parked;

    atomic_store_explicit(&gate->has_work, has_work, memory_order_relaxed);
    gate->has_held |= has_work;
    if (unlikely(must_wake))
        gate->is_parked = false;
    spin_unlock(&gate->lock);
    if (unlikely(must_wake))
        gated_wake_progress_thread(&gate->context->progress);
}
