/*
 * Reads and writes the state file, which keeps the overrides across restarts. The copy of the
 * intent uses the same loader and writer. docs/reference/configuration.md describes the format.
 *
 * The main thread reads files at start-up. A writer holds the lock that serialises changes to its
 * file.
 */
#pragma once

#include <jansson.h>

#include "base/log.h"
#include "host/policy/overrides.h"

typedef int state_decoder(const json_t *document, void *target, struct reason *reason);

/*
 * Parses a JSON file, checks that its format version is at most `version`, and calls `decode`. A
 * missing file is no error. Returns 0, or a negative errno with the cause. Use this only at
 * start-up, because SIGTERM and SIGINT exit the process while it runs.
 */
int state_file_load(const char *path, int version, state_decoder *decode, void *target,
                    struct reason *reason);

/* Loads the state file with state_file_load(), and adds its overrides to the list. */
int state_file_read(const char *path, struct list *overrides, struct reason *reason);

/* Returns the state file's text, which the caller frees; or NULL if memory is short. */
char *state_file_encode(const struct list *overrides);

/* Replaces the file atomically. Returns 0, or a negative errno with the cause. */
int state_file_write(const char *path, const char *contents, struct reason *reason);
