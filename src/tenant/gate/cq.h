/*
 * The software CQ in which the program's send completions wait to be polled. See gate.h for
 * locking.
 */
#pragma once

#include "tenant/gate/request.h"

struct gate_entry {
    struct gate_completion completion;
    struct gate_qp *qp; /* NULL if the QP has been reset since. */
    uint32_t request;   /* The program's index. */
};

static inline uint32_t gate_cq_room(const struct gate_cq *cq)
{
    return cq->mask + 1 - (cq->tail - cq->head);
}

/*
 * These functions need room for one entry, unless the CQ can overrun. Each raises the event of an
 * armed CQ.
 */

/*
 * Queues a completion unchanged. Polling it frees the QP's requests up to and including `request`.
 * Returns NULL if the completion is lost.
 */
struct ibv_wc *gate_cq_push(struct gate_qp *qp, uint32_t request,
                            const struct gate_completion *completion);

/* Queues a completion with the program's wr_id and, for a split request, the whole length. */
void gate_cq_push_record(struct gate_qp *qp, const struct gate_record *record,
                         const struct gate_completion *completion);

/*
 * Marks the QP as failed. The program gets an error only for the first failed chunk of each
 * request, and none for a WAIT or ENABLE.
 */
void gate_cq_push_error(struct gate_qp *qp, const struct gate_record *record,
                        const struct gate_completion *completion);
