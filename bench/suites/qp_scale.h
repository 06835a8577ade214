/* How total bandwidth holds up as processes open more and more QPs. */
#pragma once

#include "bench/load/load_run.h"

#define QP_SCALE_MOST_STEPS 32

struct steps {
    uint64_t values[QP_SCALE_MOST_STEPS];
    size_t count;
};

/* `base` says where and for how long. A step that fails is marked so, and the rest go on. */
void qp_scale_run(const struct load_run *base, const struct steps *processes,
                  const struct steps *qps, struct report *report);
