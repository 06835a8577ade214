#include "tenant/common/process.h"

#include <stdlib.h>
#include <strings.h>

#include "params/tenant_spec.h"
#include "tenant/fv0/mr/backing.h"
#include "tenant/fv0/mr/mr_map.h"
#include "tenant/fv0/queues/affinity.h"
#include "tenant/memory/intercept.h"
#include "tenant/memory/map_events.h"
#include "tenant/memory/map_lock.h"
#include "tenant/memory/threads.h"
#include "tenant/memory/wipe_on_fork.h"
#include "tenant/wrapper/open.h"

struct process_settings process = {.contexts = {&process.contexts, &process.contexts}};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int saved_cancel_state;
static HOOK_THREAD_LOCAL bool holds_lock, is_prepared_to_fork;

void process_lock(void)
{
    int state;

    /* A verb on a real device is no cancellation point, and our round trips would be. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    pthread_mutex_lock(&lock);
    saved_cancel_state = state;
    holds_lock = true;
}

void process_unlock(void)
{
    int state = saved_cancel_state;

    holds_lock = false;
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(state, NULL);
}

static void before_fork(void)
{
    process_lock();
    mr_map_before_fork();
    is_prepared_to_fork = true;
}

/* _Fork() is for signal handlers too, so it waits for the lock only if it has to. */
static void before_bare_fork(void)
{
    if (!holds_lock && ranges_overlap_moved(0, UINT64_MAX))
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
    backing_after_fork_in_child();
    list_for_each (context, &process.contexts, struct soft_context, link)
        detach_from_parent(context);
    affinity_after_fork();
    gated_after_fork();
    process_unlock();
}

/*
 * A program's own handlers are registered later. They then run before ours prepares the fork, and
 * after ours has given the child its pages.
 */
__attribute__((constructor)) static void handle_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* If a free() of our own has led here, the pages stay moved. */
static void move_back_for_hook(uint64_t start, uint64_t end)
{
    if (holds_lock)
        return;
    process_lock();
    mr_map_move_back(start, end);
    process_unlock();
}

static void before_thread_start(void)
{
    int saved_errno = errno;

    if (!holds_lock && ranges_overlap_moved(0, UINT64_MAX) && threads_caller_is_alone()) {
        process_lock();
        mr_map_before_second_thread();
        process_unlock();
    }
    errno = saved_errno;
}

void process_watch_memory(void)
{
    static const struct map_observer handlers = {.before_fork = before_bare_fork,
                                                 .after_fork_in_parent = after_fork_in_parent,
                                                 .after_fork_in_child = after_fork_in_child,
                                                 .before_thread_start = before_thread_start};

    process.has_map_hooks = intercept_start(&handlers, move_back_for_hook);
    map_events_start();
}

void process_unwatch_memory(void)
{
    if (list_is_empty(&process.contexts) && !backing_next(NULL))
        map_events_stop();
}

/* Returns the index of the variable's value in `choices`, whose first is the default; or -1. */
static int read_choice(const char *variable, const char *const *choices, const char *expected,
                       struct reason *reason)
{
    const char *text = getenv(variable);

    if (!text || !*text)
        return 0;
    for (int i = 0; choices[i]; i++) {
        if (strcasecmp(text, choices[i]) == 0)
            return i;
    }
    return reason_set(reason, -1, "%s is '%.100s': give %s", variable, text, expected);
}

int process_read_settings(struct reason *reason)
{
    static const char *const moves[] = {"auto", "any-allocator", "off", NULL};
    static const char *const waits[] = {"auto", "spin", NULL};
    static bool is_prepared;

    if (is_prepared)
        return 0;

    int move = read_choice("FAIRVERBS_MOVE_PAGES", moves, "auto or off", reason);
    int wait = read_choice("FAIRVERBS_WAIT", waits, "auto or spin", reason);
    if (move < 0 || wait < 0 || tenant_spec_import(&process.tenant, reason))
        return -EINVAL;
    process.stages_all_memory = strcmp(moves[move], "off") == 0;
    process.always_spins = wait;
    is_prepared = true;
    return 0;
}
