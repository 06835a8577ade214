/* What the library keeps for the whole process: its settings, one lock, and its way through fork.
 */
#pragma once

#include <pthread.h>

#include "abi/tenant_spec.h"
#include "base/log.h"

struct process_settings {
    /* From the environment. */
    struct tenant_spec tenant;
    bool stages_all_memory; /* No pages are moved, and the engine makes no kernel copies. */
    bool always_spins;
};

extern struct process_settings process;

/* Every control verb holds this, across its round trips. The data path never takes it. */
void process_lock(void);
void process_unlock(void);

/* Whether the calling thread holds the lock. */
bool process_lock_is_held(void);

/* Reads the settings, the first time. Hold the lock. Returns 0 or a negative errno. */
int process_read_settings(struct reason *reason);
