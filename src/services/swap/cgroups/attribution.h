/*
 * Attributes the kernel's swap requests to the applications that are named by cgroup. A request
 * waits in two places, and each must know its cgroup. In the export, the scheduler learns the
 * cgroup from a label (labels.h). In the kernel, where requests wait once the device's queue is
 * full, BFQ gets the applications' weights (controls.h).
 *
 * A thread of this module keeps the kernel in step with the applications, and with cgroups that
 * come and go. Changing the device's queue waits for the device's requests, so no thread that
 * serves a request or a command may do that. The thread starts when a cgroup is first named.
 */
#pragma once

#include <pthread.h>

#include "services/swap/cgroups/controls.h"
#include "services/swap/cgroups/labels.h"

/* What the export wants. Nothing is attributed without a device, or without a named cgroup. */
struct attribution_plan {
    dev_t device; /* Zero while the kernel is not attached. */
    struct app_table app_table;
};

struct attribution {
    uint64_t pages; /* The device's size. */
    unsigned depth; /* The requests that the export can take from one connection at a time. */
    struct labels labels;

    pthread_mutex_t lock; /* Protects the fields from here to `problems`. */
    pthread_cond_t changed;
    struct attribution_plan wanted;
    uint64_t requested_round, finished_round;
    bool is_stopping;
    /* Why each application's cgroup is not in force. The text is empty if the cgroup is. */
    struct reason problems[APP_TABLE_SIZE];

    /* Only the module's thread uses these. */
    struct attribution_plan applied;
    struct reason device_problem;
    struct cgroup_identity identities[APP_TABLE_SIZE];

    pthread_t thread;
    bool has_thread;
};

/* `attribution` must be zeroed. */
void attribution_init(struct attribution *attribution, uint64_t pages, unsigned depth);

/* Gives the device's queue and the cgroups their defaults back. No request may be under way. */
void attribution_destroy(struct attribution *attribution);

/*
 * Sets the plan. If the plan has changed or `checks_now` is set, waits some seconds for the kernel
 * to be in step. Only one thread may call this.
 */
void attribution_update(struct attribution *attribution, const struct attribution_plan *plan,
                        bool checks_now);

/* The problem of the application with this index in the table. */
struct reason attribution_problem(struct attribution *attribution, uint32_t index);
