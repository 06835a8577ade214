/* The file that keeps the orders from one start of the daemon to the next. See
 * docs/configuration.md. */
#pragma once

#include "host/daemon/orders.h"

/* Adds what the file holds, if it exists. Returns 0, or a negative errno with the cause. */
int state_file_read(const char *path, struct list *orders, struct reason *reason);

/* The file's contents, which the caller frees; or NULL if memory is short. */
char *state_file_encode(const struct list *orders);

/* Replaces the file whole or not at all. Returns 0, or a negative errno with the cause. */
int state_file_write(const char *path, const char *contents, struct reason *reason);
