/*
 * Where the engine runs. Verbs programs spin, and so does the engine. When they outnumber the
 * cores, the engine keeps one core to itself and tells tenants to share the rest by yielding.
 */
#pragma once

#include <sched.h>

#include "abi/pages.h"

struct cores {
    cpu_set_t allowed; /* As the daemon was started. */
    uint32_t count;
    int setting; /* A core's number, ENGINE_CPU_AUTO or ENGINE_CPU_NONE. */
    struct engine_page *page;
};

void cores_init(struct cores *cores, int setting, struct engine_page *page);

/* Call on the engine's thread, whenever the number of open contexts changes. */
void cores_review(struct cores *cores, uint32_t contexts);
