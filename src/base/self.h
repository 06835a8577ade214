/* Files that are installed beside the running program, so that the whole tree can be moved. */
#pragma once

#include <limits.h>

#include "base/log.h"

/* Resolves `relative` from the program's own folder. Returns 0 or a negative errno. */
int self_find(const char *relative, char path[PATH_MAX], struct reason *reason);
