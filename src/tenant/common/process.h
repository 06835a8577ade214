/* What the library keeps for the whole process: its settings, one lock, and its way through fork.
 */
#pragma once

#include <pthread.h>

#include "abi/tenant_spec.h"
#include "base/list.h"
#include "base/log.h"

struct process_settings {
    /* From the environment. */
    struct tenant_spec tenant;
    bool stages_all_memory; /* No pages are moved, and the engine makes no kernel copies. */
    bool always_spins;

    /* Under process_lock(). */
    struct list contexts;
    bool has_map_hooks; /* The preload shows us the calls that change the memory map. */
};

extern struct process_settings process;

/* Every control verb holds this, across its round trips. The data path never takes it. */
void process_lock(void);
void process_unlock(void);

/* Reads the settings, the first time. Hold the lock. Returns 0 or a negative errno. */
int process_read_settings(struct reason *reason);

/* Starts following the program's changes of its memory map. Hold the lock for both. */
void process_watch_memory(void);
/* Ends the thread and closes the descriptors that this takes, if nothing needs them any longer. */
void process_unwatch_memory(void);
