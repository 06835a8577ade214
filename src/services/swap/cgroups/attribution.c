#include "services/swap/cgroups/attribution.h"

#include <errno.h>

#include "base/os/thread.h"

/*
 * While the device's queue is full, a latency-critical request waits in the kernel until two other
 * requests have completed. So requests are small if there is such an application.
 */
#define CRITICAL_REQUEST_BYTES (8 * KIB)
#define CHECK_NS (250 * MILLISECOND)
#define PATIENCE_NS (20 * SECOND) /* Less than a command waits for its reply. */

static bool names_cgroup(const struct app_table *app_table)
{
    bool names_any = false;

    for (uint32_t i = 0; i < app_table->count; i++)
        names_any |= *app_table->cgroups[i] != '\0';
    return names_any;
}

static bool is_same_plan(const struct attribution_plan *a, const struct attribution_plan *b)
{
    bool is_same = strcmp(a->device, b->device) == 0 && a->app_table.count == b->app_table.count;

    for (uint32_t i = 0; is_same && i < a->app_table.count; i++)
        is_same = strcmp(a->app_table.cgroups[i], b->app_table.cgroups[i]) == 0 &&
                  a->app_table.apps[i].weight == b->app_table.apps[i].weight &&
                  a->app_table.apps[i].is_critical == b->app_table.apps[i].is_critical;
    return is_same;
}

/* A failure to undo is ignored, because the cgroup or the device may have gone. */
static void forget_cgroups(struct attribution *attribution)
{
    const struct attribution_plan *applied = &attribution->applied;

    for (uint32_t i = 0; attribution->labels.is_attached && i < applied->app_table.count; i++)
        controls_set_weights(applied->device, applied->app_table.cgroups[i], NULL,
                             &(struct reason){0});
    memset(attribution->identities, 0, sizeof(attribution->identities));
}

static unsigned choose_request_bytes(const struct app_table *app_table)
{
    for (uint32_t i = 0; i < app_table->count; i++) {
        if (*app_table->cgroups[i] && app_table->apps[i].is_critical)
            return CRITICAL_REQUEST_BYTES;
    }
    return KERNEL_REQUEST_BYTES;
}

static void adopt_plan(struct attribution *attribution, const struct attribution_plan *plan)
{
    struct reason *problem = &attribution->device_problem;
    struct labels *labels = &attribution->labels;

    forget_cgroups(attribution);
    if (!names_cgroup(&plan->app_table) || strcmp(plan->device, attribution->applied.device) != 0)
        labels_detach(labels);
    attribution->applied = *plan;
    if (!*plan->device) {
        reason_set(problem, 0, "the shared export is not attached");
    } else if (controls_limit_requests(plan->device, choose_request_bytes(&plan->app_table),
                                       problem) ||
               (names_cgroup(&plan->app_table) && !labels->is_attached &&
                labels_attach(labels, controls_device_number(plan->device), attribution->pages,
                              problem))) {
        labels_detach(labels);
        log_line("no request is charged by its cgroup: %s", problem->text);
    }
}

/* Sets the weights of each cgroup that is new, and returns the ID to label, or zero. */
static uint64_t follow_cgroup(struct attribution *attribution, uint32_t index,
                              struct reason *problem)
{
    const struct attribution_plan *plan = &attribution->applied;
    const char *cgroup = plan->app_table.cgroups[index];
    struct cgroup_identity *known = &attribution->identities[index], found;

    if (!attribution->labels.is_attached) {
        *problem = attribution->device_problem;
        return 0;
    }
    if (controls_find_cgroup(cgroup, &found, problem) ||
        ((found.id != known->id || found.io_id != known->io_id) &&
         controls_set_weights(plan->device, cgroup, &plan->app_table, problem)))
        found = (struct cgroup_identity){0};
    *known = found;
    return found.id;
}

static void follow_cgroups(struct attribution *attribution, struct reason *problems)
{
    const struct app_table *app_table = &attribution->applied.app_table;
    uint64_t ids[APP_TABLE_SIZE] = {0};
    struct reason reason;

    for (uint32_t i = 0; i < app_table->count; i++) {
        if (*app_table->cgroups[i])
            ids[i] = follow_cgroup(attribution, i, &problems[i]);
    }
    if (attribution->labels.is_attached && labels_assign(&attribution->labels, ids, &reason)) {
        for (uint32_t i = 0; i < app_table->count; i++)
            problems[i] = ids[i] ? reason : problems[i];
    }
}

/* The caller holds the lock. Returns false once `end_ns` has passed. */
static bool await_change(struct attribution *attribution, uint64_t end_ns)
{
    struct timespec end = clock_timespec(end_ns);

    return pthread_cond_clockwait(&attribution->changed, &attribution->lock, CLOCK_MONOTONIC,
                                  &end) != ETIMEDOUT;
}

static void *run(void *argument)
{
    struct attribution *attribution = argument;

    pthread_mutex_lock(&attribution->lock);
    for (bool is_first = true; !attribution->is_stopping; is_first = false) {
        struct attribution_plan plan = attribution->wanted;
        uint64_t round = attribution->requested_round;
        struct reason problems[APP_TABLE_SIZE] = {0};

        pthread_mutex_unlock(&attribution->lock);
        if (is_first || !is_same_plan(&plan, &attribution->applied))
            adopt_plan(attribution, &plan);
        follow_cgroups(attribution, problems);
        pthread_mutex_lock(&attribution->lock);
        memcpy(attribution->problems, problems, sizeof(problems));
        attribution->finished_round = round;
        pthread_cond_broadcast(&attribution->changed);
        if (round == attribution->requested_round && !attribution->is_stopping)
            await_change(attribution, clock_now_ns() + CHECK_NS);
    }
    pthread_mutex_unlock(&attribution->lock);
    adopt_plan(attribution, &(struct attribution_plan){0});
    return NULL;
}

void attribution_init(struct attribution *attribution, uint64_t pages)
{
    attribution->pages = pages;
    pthread_mutex_init(&attribution->lock, NULL);
    pthread_cond_init(&attribution->changed, NULL);
}

void attribution_destroy(struct attribution *attribution)
{
    if (!attribution->has_thread)
        return;
    pthread_mutex_lock(&attribution->lock);
    attribution->is_stopping = true;
    pthread_cond_broadcast(&attribution->changed);
    pthread_mutex_unlock(&attribution->lock);
    pthread_join(attribution->thread, NULL);
    labels_close(&attribution->labels);
}

static void set_all_problems(struct attribution *attribution, const char *text)
{
    for (size_t i = 0; i < APP_TABLE_SIZE; i++)
        reason_set(&attribution->problems[i], 0, "%s", text);
}

void attribution_update(struct attribution *attribution, const struct attribution_plan *plan,
                        bool waits)
{
    uint64_t end_ns = clock_now_ns() + PATIENCE_NS;

    if (!attribution->has_thread && !names_cgroup(&plan->app_table))
        return;
    pthread_mutex_lock(&attribution->lock);
    if (waits || !is_same_plan(plan, &attribution->wanted)) {
        attribution->wanted = *plan;
        attribution->requested_round++;
        pthread_cond_broadcast(&attribution->changed);
        if (!attribution->has_thread)
            attribution->has_thread =
                !thread_start_quiet(&attribution->thread, "swap-cgroups", run, attribution);
        set_all_problems(attribution, attribution->has_thread
                                          ? "the export is still setting up the kernel"
                                          : "cannot start a thread");
        while (waits && attribution->has_thread &&
               attribution->finished_round != attribution->requested_round &&
               await_change(attribution, end_ns))
            continue;
    }
    pthread_mutex_unlock(&attribution->lock);
}

struct reason attribution_problem(struct attribution *attribution, uint32_t index)
{
    pthread_mutex_lock(&attribution->lock);

    struct reason problem = attribution->problems[index];
    pthread_mutex_unlock(&attribution->lock);
    return problem;
}
