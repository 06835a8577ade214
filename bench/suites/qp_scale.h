/* `fairverbs bench qp-scale`: total bandwidth as processes open more and more QPs. */
#pragma once

#include "bench/load/load_run.h"

#define QP_SCALE_MAX_STEPS 32

struct qp_scale_steps {
    uint64_t values[QP_SCALE_MAX_STEPS];
    size_t count;
};

/*
 * Runs one load for each pair of a process count and a QP count. `base` gives the device, the
 * server and the duration. A step that fails is marked as failed, and the others still run.
 */
void qp_scale_run(const struct load_run *base, const struct qp_scale_steps *processes,
                  const struct qp_scale_steps *qps, struct report *report);
