/*
 * Decides which of a context's gates serves each CQ, and with it the QPs that send to that CQ.
 *
 * A CQ starts in the first gate. A gate is owned by the first thread that posts through it. When
 * another thread has made many posts in a row to one CQ, the CQ moves to a gate of that thread's
 * own. The progress thread makes the move, because opening a gate waits for the daemon. Each move
 * doubles the number of posts that the next move takes, so a CQ that threads share stays in place.
 */
#pragma once

#include "tenant/wrapper/cq.h"

void placement_note_foreign_post(struct gated_cq *cq, pthread_t thread);

/* Call for each of the program's posts, with the CQ locked. */
static inline void placement_note_post(struct gated_cq *cq)
{
    pthread_t thread = pthread_self();

    if (likely(atomic_load_explicit(&cq->context->owners[gated_cq_gate(cq)->index],
                                    memory_order_relaxed) == thread))
        cq->placement.streak = 0;
    else
        placement_note_foreign_post(cq, thread);
}

/* Makes the moves that are due. A CQ for which no gate can be opened stays. Hold `control`. */
void placement_move_cqs(struct gated_context *context);
