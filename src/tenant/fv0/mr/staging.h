/*
 * The tenant's side of the staged path, by which the engine reaches memory that it can neither map
 * nor copy by system call.
 *
 * The context's page holds a bounce buffer and a ring of bounce requests (struct bounce_request),
 * which work like a NIC's DMA queue with the tenant as the DMA engine:
 *
 * 1. The engine writes a request, such as "copy these bounce bytes to this address", and advances
 *    `bounce_posted_seq`. A request's index in that free-running count is its sequence number.
 * 2. The library executes the requests in order, marks any that fail, advances `bounce_done_seq`,
 * and rings a doorbell.
 * 3. The engine does not wait for a write before it completes a receive. The CQE carries a sequence
 *    number, and polling executes every earlier request before it returns the completion.
 *
 * A thread that polls a CQ executes whatever is pending, which costs no wake-up. If no thread
 * polls, the engine wakes the context thread. `staging.lock` admits one thread at a time.
 *
 * Requests go by address, so each is checked against the pages that its region has lost
 * (memory/ranges.h). The kernel makes the copies, so that memory which the program has protected or
 * truncated fails the request and raises no signal.
 */
#pragma once

#include "tenant/fv0/core/context.h"

/*
 * The first staged write into a QP's memory that failed. The engine has by then completed later
 * receives as successes, so polling corrects their status.
 */
struct failed_write {
    atomic_bool happened;
    /* A completion has been given the error. Later ones are reported as flushed. */
    bool is_reported;
    uint32_t seq; /* Of the bounce request. Written before `happened`. */
};

/* Hold process_lock(). Call staging_drain() before removing a QP. */
void staging_add_qp(struct soft_context *context, uint32_t handle, struct failed_write *failure);
void staging_remove_qp(struct soft_context *context, uint32_t handle);

static inline bool staging_is_pending(const struct soft_context *context)
{
    return context->page->bounce_posted_seq != context->staging.done_seq;
}

/* For a polling thread: executes the pending requests, unless another thread is doing so. */
void staging_try_serve(struct soft_context *context);

/* For the context thread. Returns false if another thread is executing the requests. */
bool staging_try_serve_in_background(struct soft_context *context);

/* Returns when every request that the engine has posted so far has been executed. */
void staging_drain(struct soft_context *context);
