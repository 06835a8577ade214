/*
 * Applies atomics and ATOMIC WRITEs at a responder, and executes whole atomics between two QPs of
 * this host. Only the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/verbs/qp.h"

/* An atomic, with the DMA queue and tag to use if its word is unmapped. */
struct atomic_request {
    const struct message *message;
    struct operands operands;
    struct dma_queue *dma;
    uint32_t tag;
};

/*
 * Applies the atomic exactly once, however often this is called with the same `state`. After
 * VERDICT_DONE, `state->original` is valid. `responder` may be NULL.
 */
enum verdict atomic_apply(struct atomic_state *state, struct qp *responder,
                          const struct atomic_request *request);

/*
 * As loopback_transfer(), where the bytes moved are the atomic's result or the ATOMIC WRITE's
 * value. Every earlier request must have completed.
 */
enum verdict atomic_execute(struct qp *qp, struct qp *peer, uint32_t *size);
