/*
 * Follows the files of config/binding_file.h with inotify, and passes each change to the policy.
 * Only the main thread calls these functions.
 */
#pragma once

#include "host/policy/policy.h"

struct binding_watch {
    struct policy *policy;
    const struct folder *folder;
    int fd;          /* Readable when a file has changed. -1 if inotify is unavailable. */
    bool needs_scan; /* Some change may have had no event, or could not be read. */
};

/* Reads the bindings that exist. If inotify is unavailable, logs that bindings have no effect. */
void binding_watch_start(struct binding_watch *watch, struct policy *policy,
                         const struct folder *folder);
void binding_watch_stop(struct binding_watch *watch);

/* Applies every change that has been made so far. Does not wait for one. */
void binding_watch_update(struct binding_watch *watch);
