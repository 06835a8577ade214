/*
 * Where the engine runs. Verbs programs spin, and so does the engine. When they outnumber the
 * cores, the engine keeps one core to itself and tells tenants to share the rest by yielding.
 */
#pragma once

#include <sched.h>
#include <stdbool.h>

#include "abi/pages.h"

struct cores {
    cpu_set_t allowed; /* As the daemon was started. */
    uint32_t count;
    int setting; /* A core's number, ENGINE_CPU_AUTO or ENGINE_CPU_NONE. */
    uint32_t context_count;
    bool is_networked; /* Packets have lately come. */
    bool is_contended; /* Programs compute on the engine's core, so reserving it gains nothing. */
    struct engine_page *page;
};

void cores_init(struct cores *cores, int setting, struct engine_page *page);

/* Call on the engine's thread, whenever `contexts` or one of the flags has changed. */
void cores_update(struct cores *cores);

/* Tells pollers where the engine runs now. Call on the engine's thread. */
static inline void cores_publish_cpu(const struct cores *cores)
{
    int cpu = sched_getcpu();

    if (cpu != atomic_load_explicit(&cores->page->current_cpu, memory_order_relaxed))
        atomic_store_explicit(&cores->page->current_cpu, cpu, memory_order_relaxed);
}

/*
 * Whether the engine can have no core to itself, and must give way whenever it is idle. The network
 * needs a core too: for the kernel's work or, when the hosts are namespaces, for the peer.
 */
static inline bool cores_are_shared(const struct cores *cores)
{
    return cores->count <= 1U + cores->is_networked;
}
