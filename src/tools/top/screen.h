/* The interactive display of `top`, drawn with ncurses. */
#pragma once

#include "tools/top/top_table.h"

/*
 * Runs until the user quits or the count is reached, even if the daemon exits. Returns 0, -ENOTTY
 * if there is no capable terminal, or another negative errno after logging the error.
 */
int screen_run(const struct watch *watch, struct top_table *table);
