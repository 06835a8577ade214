/* The environment variables that tune the library in one process. The module has no state. */
#pragma once

#include <stdbool.h>

#include "base/log.h"

struct process_variables {
    bool stages_all_memory, always_spins;
};

/* Returns NULL, or the name of a variable whose value is bad, with the cause. */
const char *process_variables_read(struct process_variables *values, struct reason *reason);
