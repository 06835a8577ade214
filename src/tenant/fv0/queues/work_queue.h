/* HDR */
#pragma once

#include "abi/queues.h"
#include "base/list.h"
#include "base/spinlock.h"

/* Our side of a send or receive ring. */
struct work_queue {
    struct spinlock lock; /* Over posting. */
    _Atomic uint32_t posted;
    _Atomic uint32_t completed; /* Entries before this have been polled, and may be reused. */
    uint32_t depth;
    struct ring ring;
    struct ibv_qp *qp;
    struct soft_cq *cq;
    struct list link; /* In that CQ. */
};
