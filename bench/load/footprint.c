#include "bench/load/footprint.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/*
 * What each object costs the worker and its device together. The figures allow for a device that
 * rounds a queue's depth and entry size up to powers of two, and for the CQ entry of each receive.
 */
#define PROCESS_BYTES (4 * MIB)
#define THREAD_BYTES MIB
#define QP_BYTES (16 * KIB)
#define REGION_BYTES 512
#define RECEIVE_BYTES 192
#define RECEIVE_ENTRY_BYTES 64
#define MAX_BYTES (UINT64_C(1) << 60)

struct load_footprint footprint_of(const struct plan *plan, uint64_t page_bytes)
{
    struct plan_geometry geometry = plan_geometry(plan);
    uint64_t receives = geometry.has_receives ? plan->qps * plan->receive_depth : 0;
    uint64_t queues = (plan->qps + plan->idle_qps) * QP_BYTES +
                      receives * (RECEIVE_BYTES + plan->receive_sges * RECEIVE_ENTRY_BYTES);
    double regions =
        (double)plan->mrs * (double)(align_up(geometry.mr_bytes, page_bytes) + REGION_BYTES);
    double size = (double)plan->processes *
                  (regions + (double)(PROCESS_BYTES + plan->threads * THREAD_BYTES + queues));

    return (struct load_footprint){plan->processes, plan->processes * plan->threads,
                                   size < (double)MAX_BYTES ? align_up((uint64_t)size, MIB)
                                                            : MAX_BYTES};
}

int footprint_check(const struct plan *plan, const struct load_footprint *bound,
                    struct reason *reason)
{
    struct load_footprint footprint = footprint_of(plan, getpagesize());
    char options[160], *end = options;

    if (footprint.processes > bound->processes)
        end += sprintf(end, " --max-processes %" PRIu64, footprint.processes);
    if (footprint.threads > bound->threads)
        end += sprintf(end, " --max-threads %" PRIu64, footprint.threads);
    if (footprint.memory_bytes > bound->memory_bytes)
        end += sprintf(end, " --max-memory %" PRIu64 "M", footprint.memory_bytes / MIB);
    if (end == options)
        return 0;
    return reason_set(reason, -EDQUOT,
                      "the client asks for more than this server allows; to allow this load, start "
                      "the server with%s",
                      options);
}
