/*
 * A control verb that the daemon is executing for a client. The client's session thread executes
 * the verb, and a context has only one session, so the verbs of a context never run concurrently.
 * As in the kernel, a handle that names no object gives ENOENT.
 */
#pragma once

#include "host/nic/verbs/context.h"

/* One control verb, with its request and its reply. */
struct command {
    struct context *context;
    struct context_peer peer;
    const struct request *request;
    const struct descriptors *received;
    struct reply *reply;
    /* The caller closes these after sending them, or if the verb fails. */
    struct descriptors *sent;
};

/* Runs `verb` on the engine's thread, and returns its result. */
int command_run_on_engine(const struct command *command,
                          int (*verb)(const struct command *command));

/*
 * Finds a free handle for a new object, and puts the handle in the reply. `plural` names the
 * objects in the error message. Returns 0 or -ENOMEM.
 */
int command_reserve_handle(const struct command *command, struct table *table, const char *plural);

/*
 * Checks that a queue of `size` bytes fits at the location that the tenant gave. Returns the
 * queue's address, or NULL. The caller must then increment `(*segment)->queues`.
 */
void *command_locate_queue(const struct command *command, struct location location, uint64_t size,
                           struct segment **segment);

/* Adds a duplicate of `fd` to the reply. Returns 0 or a negative errno. */
int command_pass_copy(const struct command *command, int fd);
