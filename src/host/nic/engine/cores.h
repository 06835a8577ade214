/*
 * Chooses the CPU on which the engine runs. Verbs programs busy-poll, and so does the engine. When
 * the pollers outnumber the cores, the engine pins itself to one core and tells tenants, through
 * the engine page, to share the other cores by yielding.
 *
 * Once the engine has started, only the engine's thread uses this state.
 */
#pragma once

#include <sched.h>
#include <stdbool.h>

#include "abi/pages.h"

struct cores {
    cpu_set_t allowed;      /* The affinity with which the daemon was started. */
    uint32_t count;         /* The number of cores in `allowed`. */
    int setting;            /* A core's number, ENGINE_CPU_AUTO or ENGINE_CPU_NONE. */
    uint32_t context_count; /* Each open context is assumed to have a polling thread. */
    bool is_networked;      /* Packets have arrived recently. */
    /* Programs compute on the engine's core, so pinning the engine there gains nothing. */
    bool is_contended;
    struct engine_page *page;
};

void cores_init(struct cores *cores, int setting, struct engine_page *page);

/* Sets the engine's affinity. Call this whenever `context_count` or a flag has changed. */
void cores_update(struct cores *cores);

/* Tells tenants' polling threads which CPU the engine is on. */
static inline void cores_publish_cpu(const struct cores *cores)
{
    int cpu = sched_getcpu();

    if (cpu != atomic_load_explicit(&cores->page->current_cpu, memory_order_relaxed))
        atomic_store_explicit(&cores->page->current_cpu, cpu, memory_order_relaxed);
}

/*
 * Whether the engine cannot have a core to itself, and so must yield whenever it is idle. Network
 * traffic needs a core too: for the kernel's stack or, when the hosts are network namespaces of one
 * machine, for the peer's engine.
 */
static inline bool cores_are_shared(const struct cores *cores)
{
    return cores->count <= 1U + cores->is_networked;
}
