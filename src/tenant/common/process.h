/*
 * The library's process-wide settings, and the lock that serializes control verbs.
 *
 * The locks of the drop-in nest in this order, outermost first:
 *
 * 1. the wrapper's `attach_lock`, then a gated context's `control`;
 * 2. process_lock();
 * 3. the spinlocks of contexts, queues and the staged path;
 * 4. the spinlock of memory/ranges.c.
 */
#pragma once

#include <pthread.h>

#include "abi/tenant_spec.h"
#include "base/log.h"

/* Read from the environment when the first device is opened, and constant afterwards. */
struct process_settings {
    struct tenant_spec tenant;
    bool stages_all_memory; /* FAIRVERBS_MOVE_PAGES=off: no moves and no kernel copies. */
    bool always_spins; /* FAIRVERBS_WAIT=spin: a poll never yields, naps or defers a completion. */
};

extern struct process_settings process;

/*
 * Every control verb of fv0 holds this mutex, even across its calls to the daemon. Posting and
 * polling take it only to ask the daemon about an injected fault. The holder cannot be cancelled.
 */
void process_lock(void);
void process_unlock(void);

/* Whether the calling thread holds the lock. */
bool process_lock_is_held(void);

/* Fills in `process`, unless that has been done. Hold the lock. Returns 0 or -EINVAL. */
int process_read_settings(struct reason *reason);
