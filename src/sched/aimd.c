#include "sched/aimd.h"

#define MAX_SCALE 8

uint64_t aimd_scale_target(const struct aimd *aimd, uint64_t target_ns)
{
    if (aimd->window >= AIMD_INITIAL_WINDOW)
        return target_ns;

    double scale = __builtin_sqrt(AIMD_INITIAL_WINDOW / aimd->window);
    return (uint64_t)((double)target_ns * min_double(scale, MAX_SCALE));
}
