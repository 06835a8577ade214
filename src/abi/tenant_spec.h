/* Who a process says it is. `fairverbs run` passes this to its command in the environment. */
#pragma once

#include <stdbool.h>

#include "abi/limits.h"
#include "abi/tenant_limits.h"
#include "sched/class.h"

struct tenant_spec {
    char name[LIMIT_NAME_SIZE];
    /*
     * Zero if the user chose the name: all who give it are one tenant. Otherwise the name is the
     * command's, and this number tells one run of it from another.
     */
    uint64_t run_id;
    uint32_t weight;               /* Zero leaves it as it is, at first 1. */
    uint32_t pinned_class;         /* enum load_class; CLASS_IDLE leaves it as it is. */
    struct tenant_limits limits;   /* From flags. They replace the tenant's. */
    struct tenant_limits ceilings; /* From variables. They then lower it, and never raise it. */
};
