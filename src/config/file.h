/* The configuration file: its sections [daemon], [device NAME] and [account NAME]. */
#pragma once

#include "config/settings.h"

/*
 * Each returns 0, or a negative errno with the file, the line and the cause. The first starts from
 * the defaults; whatever it returns, call rulebook_free().
 */
int config_file_read(const char *path, struct settings *settings, struct reason *reason);

/* Whether its minimums fit their accounts' maximums, and a port of that speed. Zero is any speed.
 */
int config_file_check_minimums(const struct settings *settings, uint64_t port_bps,
                               struct reason *reason);
