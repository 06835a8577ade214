#include "services/swap/scheduler/scheduler.h"

/* Stores keep a quarter, since no memory is freed until a store completes. */
#define LOADS_WEIGHT 3
#define PAGE_COST_NS (4 * MICROSECOND)

#define MIN_WINDOW_PAGES 4
#define MAX_WINDOW_PAGES 256
#define PIECES_IN_WINDOW 4
#define SAMPLES 64
/*
 * The target queueing delay in the device: normally, and while a critical application is present.
 */
#define QUEUE_NS (400 * MICROSECOND)
#define CRITICAL_QUEUE_NS (20 * MICROSECOND)
#define CRITICAL_PRESENCE_NS SECOND

void scheduler_init(struct scheduler *scheduler)
{
    /* The window starts small, so that the shortest delay is that of one page on an empty link. */
    *scheduler = (struct scheduler){.window_pages = MIN_WINDOW_PAGES, .shortest_ns = SECOND};
    fair_init(&scheduler->root, NULL, 1);
    fair_init(&scheduler->critical, &scheduler->root, CRITICAL_WEIGHT);
    fair_init(&scheduler->ordinary, &scheduler->root, 1);
}

void scheduler_add(struct scheduler *scheduler, struct application *application)
{
    *application = (struct application){.config.weight = 1};
    fair_init(&application->node, &scheduler->ordinary, 1);
    fair_init(&application->loads, &application->node, LOADS_WEIGHT);
    fair_init(&application->stores, &application->node, 1);
    for (size_t i = 0; i < KINDS; i++)
        list_init(&application->queues[i]);
}

static void update_queues(struct application *application)
{
    const struct list *queues = application->queues;
    bool has_loads = !list_is_empty(&queues[KIND_DEMAND]) || !list_is_empty(&queues[KIND_PREFETCH]);

    (has_loads ? fair_wake : fair_sleep)(&application->loads);
    (list_is_empty(&queues[KIND_STORE]) ? fair_sleep : fair_wake)(&application->stores);
}

void scheduler_configure(struct scheduler *scheduler, struct application *application,
                         const struct app_config *config)
{
    fair_sleep(&application->loads);
    fair_sleep(&application->stores);
    application->config = *config;
    fair_init(&application->node, config->is_critical ? &scheduler->critical : &scheduler->ordinary,
              config->weight);
    fair_init(&application->loads, &application->node, LOADS_WEIGHT);
    fair_init(&application->stores, &application->node, 1);
    update_queues(application);
}

void scheduler_enqueue(struct scheduler *scheduler, struct scheduler_entry *entry, uint64_t now_ns)
{
    struct application *application = entry->application;

    if (application->config.is_critical)
        scheduler->critical_until_ns = now_ns + CRITICAL_PRESENCE_NS;
    list_append(&application->queues[entry->kind], &entry->link);
    scheduler->backlog++;
    update_queues(application);
}

void scheduler_promote(struct scheduler_entry *entry)
{
    if (entry->kind != KIND_PREFETCH || !list_is_linked(&entry->link))
        return;
    list_remove(&entry->link);
    list_append(&entry->application->queues[KIND_DEMAND], &entry->link);
}

static void issue(struct scheduler *scheduler, struct scheduler_entry *entry, uint32_t pages)
{
    entry->issued += pages;
    entry->application->pages[entry->kind] += pages;
    scheduler->in_flight += pages * entry->copies;
}

void scheduler_pass(struct scheduler *scheduler, struct scheduler_entry *entry)
{
    issue(scheduler, entry, entry->pages);
}

/*
 * Critical requests may fill a second window, so they are posted without waiting for a completion.
 */
static struct fair_node *pick(struct scheduler *scheduler, bool ignores_window)
{
    struct fair_node *leaf = fair_next(&scheduler->root);
    bool is_critical = leaf && leaf->parent->parent == &scheduler->critical;

    return ignores_window || scheduler->in_flight < scheduler->window_pages * (1 + is_critical)
               ? leaf
               : NULL;
}

struct scheduler_entry *scheduler_next(struct scheduler *scheduler, bool ignores_window,
                                       uint32_t *pages)
{
    struct fair_node *leaf = pick(scheduler, ignores_window);

    if (!leaf)
        return NULL;

    struct application *application = container_of(leaf->parent, struct application, node);
    struct list *queue =
        &application->queues[leaf == &application->stores ? KIND_STORE : KIND_DEMAND];
    struct scheduler_entry *entry =
        list_first(list_is_empty(queue) ? &application->queues[KIND_PREFETCH] : queue,
                   struct scheduler_entry, link);

    *pages = entry->pages - entry->issued;
    if (!ignores_window)
        *pages = min_u64(*pages, scheduler->window_pages / PIECES_IN_WINDOW);
    issue(scheduler, entry, *pages);
    fair_charge(leaf, PAGE_COST_NS * *pages * entry->copies);
    if (entry->issued == entry->pages) {
        list_remove(&entry->link);
        scheduler->backlog--;
        update_queues(application);
    }
    return entry;
}

/* Scales the window by target delay / mean delay, so the link's speed need not be known. */
void scheduler_note_done(struct scheduler *scheduler, uint32_t pages, uint64_t delay_ns,
                         uint64_t now_ns)
{
    scheduler->in_flight -= pages;
    if (!delay_ns)
        return;
    scheduler->shortest_ns = min_u64(scheduler->shortest_ns, delay_ns);
    if (!scheduler->backlog)
        return;
    scheduler->sum_ns += delay_ns;
    if (++scheduler->samples < SAMPLES)
        return;

    uint64_t window = scheduler->window_pages;
    uint64_t target_ns = 2 * scheduler->shortest_ns +
                         (now_ns < scheduler->critical_until_ns ? CRITICAL_QUEUE_NS : QUEUE_NS);

    window = clamp_u64(window * target_ns * SAMPLES / scheduler->sum_ns, window / 2, 2 * window);
    scheduler->window_pages = clamp_u64(window, MIN_WINDOW_PAGES, MAX_WINDOW_PAGES);
    scheduler->sum_ns = scheduler->samples = 0;
}
