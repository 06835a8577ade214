/*
 * The tenant that a process asks to join, and the settings that it asks for. `fairverbs run` passes
 * the spec to its command in environment variables, and the client sends the spec with
 * REQUEST_JOIN.
 */
#pragma once

#include <stdbool.h>

#include "abi/limits.h"
#include "governor/governor.h"
#include "sched/class.h"

/*
 * The limits that a process can ask for its own tenant. In each field a lower value is stricter,
 * and zero means that the limit is not set.
 */
struct tenant_limits {
    uint64_t max_rate_bps;
    uint64_t chunk_bytes;
    uint64_t bytes_per_wait; /* Or GOVERNOR_NO_WAITS. */
};

struct tenant_spec {
    char name[LIMIT_NAME_SIZE];
    /*
     * Zero if the user chose the name; processes that give that name then join one tenant.
     * Otherwise the name is the command's, and this random number tells the command's runs apart.
     */
    uint64_t run_id;
    uint32_t weight;               /* Zero keeps the tenant's weight, which starts at 1. */
    uint32_t pinned_class;         /* enum load_class. CLASS_IDLE keeps the tenant's setting. */
    struct tenant_limits limits;   /* From flags. They replace the tenant's limits. */
    struct tenant_limits ceilings; /* From variables. They can only lower the resulting limits. */
};
