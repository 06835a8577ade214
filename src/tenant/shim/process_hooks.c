/* HDR */
#include <errno.h>
#include <pthread.h>

#include "tenant/common/process.h"
#include "tenant/fv0/mr/mr_map.h"
#include "tenant/fv0/provider/open.h"
#include "tenant/memory/intercept.h"
#include "tenant/memory/map_events.h"
#include "tenant/memory/map_lock.h"
#include "tenant/memory/threads.h"
#include "tenant/memory/wipe_on_fork.h"
#include "tenant/wrapper/open.h"

static HOOK_THREAD_LOCAL bool is_prepared_to_fork;

static void before_fork(void)
{
    process_lock();
    mr_map_before_fork();
    is_prepared_to_fork = true;
}

/* _Fork() is for signal handlers too, so it waits for the lock only if it has to. */
static void before_bare_fork(void)
{
    if (!process_lock_is_held() && ranges_overlap_moved(0, UINT64_MAX))
        before_fork();
}

static void after_fork_in_parent(void)
{
    if (!is_prepared_to_fork)
        return;
    is_prepared_to_fork = false;
    mr_map_after_fork_in_parent();
    process_unlock();
}

static void after_fork_in_child(void)
{
    ranges_reset_in_child();
    map_lock_reset_in_child();
    map_events_reset();
    threads_reset_in_child();
    wipe_on_fork_in_child();
    if (!is_prepared_to_fork)
        return;
    is_prepared_to_fork = false;
    soft_after_fork_in_child();
    gated_after_fork();
    process_unlock();
}

/* If a free() of our own has led here, the pages stay moved. */
static void move_back_for_hook(uint64_t start, uint64_t end)
{
    if (process_lock_is_held())
        return;
    process_lock();
    mr_map_move_back(start, end);
    process_unlock();
}

static void before_thread_start(void)
{
    int saved_errno = errno;

    if (!process_lock_is_held() && ranges_overlap_moved(0, UINT64_MAX) &&
        threads_caller_is_alone()) {
        process_lock();
        mr_map_before_second_thread();
        process_unlock();
    }
    errno = saved_errno;
}

/* A program's own handlers */
__attribute__((constructor)) static void install_hooks(void)
{
    static const struct map_observer handlers = {.before_fork = before_bare_fork,
                                                 .after_fork_in_parent = after_fork_in_parent,
                                                 .after_fork_in_child = after_fork_in_child,
                                                 .before_thread_start = before_thread_start};

    intercept_set_handlers(&handlers, move_back_for_hook);
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
