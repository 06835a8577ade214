#include "host/nic/engine/cores.h"

void cores_init(struct cores *cores, int setting, struct engine_page *page)
{
    *cores = (struct cores){.setting = setting, .page = page};
    sched_getaffinity(0, sizeof(cores->allowed), &cores->allowed);
    cores->count = CPU_COUNT(&cores->allowed);
    page->reserved_cpu = ENGINE_CPU_NONE;
}

static int choose_cpu(const struct cores *cores, bool crowded)
{
    if (cores->setting != ENGINE_CPU_AUTO)
        return cores->setting;
    for (int cpu = CPU_SETSIZE - 1; crowded && cpu >= 0; cpu--) {
        if (CPU_ISSET(cpu, &cores->allowed))
            return cpu;
    }
    return ENGINE_CPU_NONE;
}

void cores_update(struct cores *cores)
{
    bool crowded = cores->context_count + 2 * cores->is_networked >= cores->count;
    int cpu = choose_cpu(cores, crowded && !cores->is_contended &&
                                    !(cores->is_networked && cores_are_shared(cores)));
    cpu_set_t mask = cores->allowed;

    cores->page->is_oversubscribed = crowded;
    if (cpu == cores->page->reserved_cpu)
        return;
    if (cpu != ENGINE_CPU_NONE) {
        CPU_ZERO(&mask);
        CPU_SET(cpu, &mask);
    }
    if (sched_setaffinity(0, sizeof(mask), &mask) == 0)
        cores->page->reserved_cpu = cpu;
}
