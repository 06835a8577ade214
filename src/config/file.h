/*
 * Reads the configuration file, whose sections are [daemon], [device NAME] and [account NAME]. The
 * module has no state.
 */
#pragma once

#include "config/settings.h"

/*
 * Resets `settings` to the defaults, and applies the file. Returns 0, or a negative errno with the
 * file, the line and the cause. The caller must call rulebook_free() in both cases.
 */
int config_file_read(const char *path, struct settings *settings, struct reason *reason);

/*
 * Checks that each account's minimum rate is within its maximum, and that the minimums together fit
 * a port of `port_bps`, unless that is zero. Reports errors as config_file_read() does.
 */
int config_file_check_minimums(const struct settings *settings, uint64_t port_bps,
                               struct reason *reason);
