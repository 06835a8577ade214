/*
 * Attributes the kernel's swap requests to the applications that are named by cgroup. A request
 * waits in two places, and each must know its cgroup. In the export, the scheduler learns the
 * cgroup from a label (labels.h). In the kernel, where requests wait once the device's queue is
 * full, BFQ gets the applications' weights (controls.h).
 *
 * A thread of this module keeps the kernel in step with the applications, and with cgroups that
 * come and go. That work can wait for the device's requests, or for a lock whose holder waits for
 * them, so no thread that serves requests or reconnects the device may do the work. The thread
 * starts when a cgroup is first named.
 */
#pragma once

#include <pthread.h>

#include "services/swap/cgroups/controls.h"
#include "services/swap/cgroups/labels.h"
#include "services/swap/config/settings.h"

/* What the export wants. Nothing is attributed without a device, or without a named cgroup. */
struct attribution_plan {
    char device[NBD_DEVICE_SIZE]; /* Empty while the kernel is not attached. */
    struct app_table app_table;
};

struct attribution {
    uint64_t pages; /* The device's size. */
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
void attribution_init(struct attribution *attribution, uint64_t pages);

/* Gives the cgroups their default weights back. No request may be under way. */
void attribution_destroy(struct attribution *attribution);

/*
 * Sets the plan. If `waits` is set, waits some seconds for the kernel to be in step. Only one
 * thread may call this.
 */
void attribution_update(struct attribution *attribution, const struct attribution_plan *plan,
                        bool waits);

/* The problem of the application with this index in the table. */
struct reason attribution_problem(struct attribution *attribution, uint32_t index);
