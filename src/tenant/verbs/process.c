#include "tenant/verbs/process.h"

#include <stdlib.h>
#include <strings.h>

#include "tenant/verbs/affinity.h"
#include "tenant/verbs/context.h"
#include "tenant/verbs/gating.h"
#include "tenant/verbs/sharing.h"

struct process process = {
    .contexts = {&process.contexts, &process.contexts},
    .threads_at_work = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int holders_cancel_state;

void process_lock(void)
{
    int state;

    /* A verb on a real device is no cancellation point, and our round trips would be. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    pthread_mutex_lock(&lock);
    holders_cancel_state = state;
}

void process_unlock(void)
{
    int state = holders_cancel_state;

    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(state, NULL);
}

static void before_fork(void)
{
    process_lock();
    sharing_before_fork();
}

static void after_fork_in_parent(void)
{
    sharing_after_fork(true);
    process_unlock();
}

static void after_fork_in_child(void)
{
    list_for_each (context, &process.contexts, struct soft_context, link)
        context_disown(context);
    affinity_after_fork();
    gating_disown_all();
    sharing_after_fork(false);
    process.own_threads = 0;
    process.threads_at_work = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    process_unlock();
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

int process_prepare(struct reason *reason)
{
    static const char *const moves[] = {
        [MOVE_AUTO] = "auto", [MOVE_ANY_ALLOCATOR] = "any-allocator", [MOVE_OFF] = "off", NULL};
    static const char *const waits[] = {"auto", "spin", NULL};
    static bool is_prepared;

    if (is_prepared)
        return 0;

    int move = read_choice("FAIRVERBS_MOVE_PAGES", moves, "auto, any-allocator or off", reason);
    int wait = read_choice("FAIRVERBS_WAIT", waits, "auto or spin", reason);
    if (move < 0 || wait < 0 || tenant_spec_import(&process.tenant, reason))
        return -EINVAL;
    process.move_policy = move;
    process.always_spins = wait;
    if (pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child))
        return -ENOMEM;
    is_prepared = true;
    return 0;
}
