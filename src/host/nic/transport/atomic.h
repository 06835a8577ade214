/* Atomics: applying one at a responder, and the whole of one between two QPs of one engine. */
#pragma once

#include "host/nic/verbs/qp.h"

/* An atomic, and the stream through which a staged word is reached. */
struct atomic_request {
    const struct message *message;
    struct operands operands;
    struct dma_queue *dma;
    uint32_t tag;
};

/* Applies it once, however often it is called. With VERDICT_DONE, `run->original` is known. */
enum verdict atomic_apply(struct atomic_state *state, struct qp *responder,
                          const struct atomic_request *request);

/* As loopback_transfer(), once every earlier request has completed. The bytes are the result's. */
enum verdict atomic_execute(struct qp *qp, struct qp *peer, uint32_t *size);
