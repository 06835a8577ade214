/* The file that keeps the overrides from one start of the daemon to the next. See
 * docs/reference/configuration.md. */
#pragma once

#include <jansson.h>

#include "base/log.h"
#include "host/policy/overrides.h"

typedef int state_decoder(const json_t *document, void *target, struct reason *reason);

/*
 * Decodes any file of ours, if it exists. Returns 0, or a negative errno with the cause. This is
 * for the daemon's start only: SIGTERM and SIGINT end the process meanwhile.
 */
int state_file_load(const char *path, int version, state_decoder *decode, void *target,
                    struct reason *reason);

/* The same for the overrides, which it adds. */
int state_file_read(const char *path, struct list *overrides, struct reason *reason);

/* The file's contents, which the caller frees; or NULL if memory is short. */
char *state_file_encode(const struct list *overrides);

/* Replaces the file whole or not at all. Returns 0, or a negative errno with the cause. */
int state_file_write(const char *path, const char *contents, struct reason *reason);
