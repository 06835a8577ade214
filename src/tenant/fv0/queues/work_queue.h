/*
 * The library's side of a QP's send ring or receive ring. Posting threads advance `posted` under
 * the queue's lock, and polling threads advance `completed` under the CQ's lock.
 */
#pragma once

#include "abi/queues.h"
#include "base/list.h"
#include "base/spinlock.h"

struct work_queue {
    struct spinlock lock; /* Held while posting. */
    _Atomic uint32_t posted;
    _Atomic uint32_t completed; /* Entries before this have been polled, and may be reused. */
    uint32_t depth;
    struct ring ring;
    struct ibv_qp *qp;
    struct soft_cq *cq;
    struct list link; /* In the CQ's `senders` or `receivers`. */
};
