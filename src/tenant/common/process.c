#include "tenant/common/process.h"

#include <errno.h>

#include "params/process_variables.h"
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

int process_read_settings(struct reason *reason)
{
    static bool is_prepared;
    struct process_variables variables;

    if (is_prepared)
        return 0;
    if (process_variables_read(&variables, reason) || tenant_spec_import(&process.tenant, reason))
        return -EINVAL;
    process.stages_all_memory = variables.stages_all_memory;
    process.always_spins = variables.always_spins;
    is_prepared = true;
    return 0;
}
