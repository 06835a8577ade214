/* The running program's surroundings. It finds its files beside itself, so the tree can be moved.
 */
#pragma once

#include <limits.h>

#include "base/log.h"

/* Resolves `relative` from the program's own folder. Returns 0 or a negative errno. */
int self_find(const char *relative, char path[PATH_MAX], struct reason *reason);

/* The cores that this thread may use. */
uint32_t self_count_cores(void);
