/* HDR */
#pragma once

#include "tenant/fv0/core/context.h"

/* The first staged write into a QP's memory that failed. The engine has by then completed later
 * receives as successes, so polling corrects their status. */
struct failed_write {
    atomic_bool happened;
    bool is_reported; /* A completion has been given the error. Later ones are reported as flushed.
                       */
    uint32_t seq;     /* Of the bounce request. Written before `happened`. */
};

/* Hold process_lock(). Call staging_drain() before removing a QP. */
void staging_add_qp(struct soft_context *context, uint32_t handle, struct failed_write *failure);
void staging_remove_qp(struct soft_context *context, uint32_t handle);

static inline bool staging_is_pending(const struct soft_context *context)
{
    return context->page->copies_posted != context->staging.done_seq;
}

/* For a polling thread: executes the pending requests, unless another thread is doing so. */
void staging_try_serve(struct soft_context *context);

/* For the context thread. Returns false if another thread is executing the requests. */
bool staging_try_serve_in_background(struct soft_context *context);

/* Returns when every request that the engine has posted so far has been executed. */
void staging_drain(struct soft_context *context);
