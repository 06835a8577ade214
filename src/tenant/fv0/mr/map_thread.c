#include "tenant/fv0/mr/map_thread.h"

#include "tenant/common/process.h"
#include "tenant/fv0/core/bounce.h"
#include "tenant/fv0/mr/mr_map.h"
#include "tenant/memory/threads.h"

static bool has_reports(const struct soft_context *context)
{
    return context->page->busy_regions_posted != context->map_thread.next_report;
}

bool map_thread_is_needed(const struct soft_context *context)
{
    return (has_reports(context) || context->page->wants_large_bounce) &&
           !context->map_thread.is_running;
}

/* After a failure the context goes on with the small buffer, which is only slower. */
static void add_bounce_buffer(struct soft_context *context)
{
    context->page->wants_large_bounce = 0;
    process_lock();
    bounce_add_large(context);
    process_unlock();
}

/* A report may name a region that has gone, or a reused handle. At worst that wastes one move. */
static void handle_report(struct soft_context *context)
{
    const struct context_page *page = context->page;
    uint32_t next = context->map_thread.next_report, posted = page->busy_regions_posted;

    /* The engine has overwritten the oldest reports. */
    if (posted - next > BUSY_REGION_SLOTS)
        next = posted - BUSY_REGION_SLOTS;
    process_lock();

    struct soft_mr *mr = table_get(&context->mrs, page->busy_regions[next % BUSY_REGION_SLOTS]);
    if (mr && !context->is_disconnected)
        mr_map_try(mr);
    context->map_thread.next_report = next + 1;
    process_unlock();
}

/* If a report arrives just as this thread exits, the context thread sees it when it next wakes. */
static void *run(void *argument)
{
    struct soft_context *context = argument;

    threads_enter();
    while (!context->thread.is_stopping) {
        if (context->page->wants_large_bounce)
            add_bounce_buffer(context);
        else if (has_reports(context))
            handle_report(context);
        else
            break;
    }
    threads_leave();
    context->map_thread.is_running = false;
    return NULL;
}

void map_thread_stop(struct soft_context *context)
{
    if (context->map_thread.is_joinable)
        pthread_join(context->map_thread.id, NULL);
    context->map_thread.is_joinable = false;
}

void map_thread_start(struct soft_context *context)
{
    struct map_thread *map_thread = &context->map_thread;

    map_thread_stop(context);
    map_thread->is_running = true;
    map_thread->is_joinable = threads_start(&map_thread->id, run, context) == 0;
    if (!map_thread->is_joinable) {
        map_thread->next_report = context->page->busy_regions_posted;
        context->page->wants_large_bounce = 0;
        map_thread->is_running = false;
    }
}
