#include "host/policy/change.h"

#include <errno.h>
#include <stdlib.h>

#include "host/policy/state_file.h"

/*
 * A run on a real device outlives its daemon, and joins the next daemon within this time. A stored
 * override of a run is kept at least this long after the start.
 */
#define REJOIN_NS (60 * SECOND)

void change_begin(struct policy *policy)
{
    struct registry *registry = policy->registry;

    pthread_mutex_lock(&policy->lock);
    pthread_mutex_lock(&registry->lock);
    list_for_each (override, &registry->overrides, struct override, link) {
        const struct subject *subject = &override->subject;
        bool has_ended = subject->run_id && !registry_find_binding(registry, subject->run_id) &&
                         !registry_find(registry, subject->account, "", subject->run_id);

        if (has_ended &&
            (!override->is_from_file || clock_now_ns() - policy->started_ns > REJOIN_NS))
            overrides_swap(&registry->overrides, &(struct override){.subject = *subject});
    }
}

int change_end(struct policy *policy, int error)
{
    pthread_mutex_unlock(&policy->registry->lock);
    pthread_mutex_unlock(&policy->lock);
    return error;
}

int change_write_state(struct policy *policy, struct reason *reason)
{
    struct registry *registry = policy->registry;

    if (!*policy->state_path)
        return 0;

    char *contents = state_file_encode(&registry->overrides);
    if (!contents)
        return reason_set(reason, -ENOMEM, "the daemon is out of memory");
    pthread_mutex_unlock(&registry->lock);

    int error = state_file_write(policy->state_path, contents, reason);
    pthread_mutex_lock(&registry->lock);
    free(contents);
    return error;
}
