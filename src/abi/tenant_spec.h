/*
 * The tenant that a process asks to join, and the settings that it asks for. `fairverbs run` passes
 * the spec to its command in environment variables, and the client sends the spec with
 * REQUEST_JOIN.
 */
#pragma once

#include <stdbool.h>

#include "abi/limits.h"
#include "abi/tenant_limits.h"
#include "sched/class.h"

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
