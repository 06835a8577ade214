/* How total bandwidth holds up as processes open more and more QPs. */
#pragma once

#include "bench/load/load_run.h"

#define QP_SCALE_MAX_STEPS 32

struct qp_scale_steps {
    uint64_t values[QP_SCALE_MAX_STEPS];
    size_t count;
};

/* `base` says where and for how long. A step that fails is marked so, and the rest go on. */
void qp_scale_run(const struct load_run *base, const struct qp_scale_steps *processes,
                  const struct qp_scale_steps *qps, struct report *report);
