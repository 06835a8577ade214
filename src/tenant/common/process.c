#include "tenant/common/process.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "params/tenant_spec.h"
#include "tenant/memory/map_lock.h"

struct process_settings process;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int saved_cancel_state;
static HOOK_THREAD_LOCAL bool holds_lock;

void process_lock(void)
{
    int state;

    /* Verbs on a real device are not cancellation points, but a call to the daemon would be one. */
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

bool process_lock_is_held(void)
{
    return holds_lock;
}

/* Returns the index in `choices` of the variable's value: 0 if it is unset, and -1 if invalid. */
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
