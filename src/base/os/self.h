/*
 * Facts about the running program. It finds its files relative to its own executable, so a build or
 * an installation can be moved.
 */
#pragma once

#include <limits.h>

#include "base/log.h"

/* Resolves `relative` from the program's own folder. Returns 0 or a negative errno. */
int self_find(const char *relative, char path[PATH_MAX], struct reason *reason);

/* The number of cores in the calling thread's affinity mask. */
uint32_t self_count_cores(void);
