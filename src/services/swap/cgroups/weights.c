#include "services/swap/cgroups/weights.h"

#include "services/swap/scheduler/scheduler.h"

/*
 * What a latency-critical application's weight is multiplied by, so that those applications
 * together outweigh all others as they do in the export's scheduler.
 */
static double critical_factor(const struct app_table *app_table)
{
    double critical = 0, ordinary = 1; /* The shared export's own application has weight 1. */

    for (uint32_t i = 0; i < app_table->count; i++)
        *(app_table->apps[i].is_critical ? &critical : &ordinary) += app_table->apps[i].weight;
    return critical ? CRITICAL_WEIGHT * ordinary / critical : 0;
}

static bool is_at_or_below(const char *cgroup, const char *path, size_t length)
{
    return *cgroup && strncmp(cgroup, path, length) == 0 &&
           (!cgroup[length] || cgroup[length] == '/');
}

static double total_at(const struct app_table *app_table, const char *path, size_t length)
{
    double total = 0, factor = critical_factor(app_table);

    for (uint32_t i = 0; i < app_table->count; i++) {
        const struct app_config *config = &app_table->apps[i];

        if (is_at_or_below(app_table->cgroups[i], path, length))
            total += config->weight * (config->is_critical ? factor : 1);
    }
    return total;
}

unsigned weights_for_bfq(const struct app_table *app_table, const char *path, size_t length)
{
    size_t parent = (const char *)memrchr(path, '/', length) - path;
    double unit = BFQ_DEFAULT_WEIGHT;

    for (uint32_t i = 0; i < app_table->count; i++) {
        const char *other = app_table->cgroups[i];

        if (is_at_or_below(other, path, parent) && other[parent]) {
            size_t sibling = strchrnul(other + parent + 1, '/') - other;

            unit = min_double(unit, BFQ_MAX_WEIGHT / total_at(app_table, other, sibling));
        }
    }
    return clamp_u64((uint64_t)(unit * total_at(app_table, path, length) + 0.5), 1, BFQ_MAX_WEIGHT);
}
