/* A survey on a terminal, kept up to date. */
#pragma once

#include "tools/top/top_table.h"

/*
 * Runs until the user quits or the count is done, and outlasts the daemon. Returns 0, -ENOTTY if
 * there is no terminal that can show it, or another negative errno having said why.
 */
int screen_run(const struct watch *watch, struct top_table *table);
