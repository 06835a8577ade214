/* What the library keeps for the whole process: its settings, one lock, and its way through fork.
 */
#pragma once

#include <pthread.h>

#include "abi/tenant_spec.h"
#include "base/list.h"

enum move_policy {
    MOVE_AUTO,
    MOVE_ANY_ALLOCATOR,
    MOVE_OFF,
};

struct process {
    /* From the environment. */
    struct tenant_spec tenant;
    enum move_policy move_policy;
    bool always_spins;

    /* Under process_lock(). */
    struct list contexts;
    bool has_hardware;    /* A real device has been opened. */
    uint32_t own_threads; /* Never more than really run. */
    /* Our threads hold it to read while they work; whoever replaces pages holds it to write. */
    pthread_rwlock_t threads_at_work;
};

extern struct process process;

/* Every control verb holds this, across its round trips. The data path never takes it. */
void process_lock(void);
void process_unlock(void);

/* Reads the settings, the first time. Hold the lock. Returns 0 or a negative errno. */
int process_prepare(struct reason *reason);
