#include "tenant/fv0/mr/map_thread.h"

#include "tenant/common/process.h"
#include "tenant/fv0/mr/mr_map.h"
#include "tenant/memory/threads.h"

static bool has_reports(const struct soft_context *context)
{
    return context->page->busy_regions_posted != context->promoter.answered;
}

bool promoter_is_needed(const struct soft_context *context)
{
    return has_reports(context) && !context->promoter.is_running;
}

/* A report may name a region that has gone, or whose handle is in use again. That costs one move.
 */
static void answer_report(struct soft_context *context)
{
    const struct context_page *page = context->page;
    uint32_t next = context->promoter.answered, posted = page->busy_regions_posted;

    if (posted - next > BUSY_REGION_SLOTS)
        next = posted - BUSY_REGION_SLOTS;
    process_lock();

    struct soft_mr *mr = table_get(&context->mrs, page->busy_regions[next % BUSY_REGION_SLOTS]);
    if (mr && !context->is_orphan)
        sharing_promote(mr);
    context->promoter.answered = next + 1;
    process_unlock();
}

/* A report that comes just as the thread ends is seen by the copier's thread when it next wakes. */
static void *run(void *argument)
{
    struct soft_context *context = argument;

    thread_enter();
    while (has_reports(context) && !context->copier.is_stopping)
        answer_report(context);
    thread_leave();
    context->promoter.is_running = false;
    return NULL;
}

void promoter_stop(struct soft_context *context)
{
    if (context->promoter.has_thread)
        pthread_join(context->promoter.thread, NULL);
    context->promoter.has_thread = false;
}

void promoter_start(struct soft_context *context)
{
    struct promoter *promoter = &context->promoter;

    promoter_stop(context);
    promoter->is_running = true;
    promoter->has_thread = thread_start(&promoter->thread, run, context) == 0;
    if (!promoter->has_thread) {
        promoter->answered = context->page->busy_regions_posted;
        promoter->is_running = false;
    }
}
