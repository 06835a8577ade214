/*
 * What the library does when the program forks, starts its second thread, or makes a call that
 * needs moved pages to be private again. These events concern every layer, so they are handled at
 * the top.
 *
 * Each handler runs on the program's thread that caused the event. fork() holds process_lock() from
 * before_fork() until the handler that follows, in both parent and child. The child therefore never
 * inherits a control verb that is half done.
 */
#include "tenant/shim/process_hooks.h"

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

static HOOK_THREAD_LOCAL bool is_prepared_to_fork; /* This thread has run before_fork(). */

static void before_fork(void)
{
    process_lock();
    mr_map_before_fork();
    is_prepared_to_fork = true;
}

/*
 * For the ways to fork that skip pthread_atfork(). A signal handler may call _Fork(), so the lock
 * is taken only if there are moved pages, which the child must not share.
 */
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

/* If the library's own free() has led here, the lock is held already and the pages stay moved. */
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

static void install(void)
{
    static const struct map_observer handlers = {.before_fork = before_bare_fork,
                                                 .after_fork_in_parent = after_fork_in_parent,
                                                 .after_fork_in_child = after_fork_in_child,
                                                 .before_thread_start = before_thread_start};

    intercept_set_handlers(&handlers, move_back_for_hook);
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/*
 * The program registers its own fork handlers after this constructor. They therefore run before
 * before_fork(), and after the child has been given private pages.
 */
__attribute__((constructor)) void process_hooks_install(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, install);
}
