/*
 * A control verb that the daemon is executing for a client. The client's session thread executes
 * the verb, and a context has only one session, so the verbs of a context never run concurrently.
 */
#pragma once

#include "host/nic/verbs/context.h"

/* One control verb: what came in, and what goes back. */
struct command {
    struct context *context;
    struct context_peer peer;
    const struct request *request;
    const struct descriptors *received;
    struct reply *reply;
    struct descriptors *sent; /* Closed by the caller once sent, or if the verb fails. */
};

/* Runs `verb` on the engine's thread, for a change that cannot be made anywhere else. */
int command_run_on_engine(const struct command *command,
                          int (*verb)(const struct command *command));

/* Finds a handle for a new object and puts it in the reply. Returns 0 or -ENOMEM. */
int command_reserve_handle(const struct command *command, struct table *table, const char *plural);

/*
 * Checks that a queue fits where the tenant says, and returns its start, or NULL. The caller counts
 * itself in `(*segment)->queues`.
 */
void *command_locate_queue(const struct command *command, struct location location, uint64_t size,
                           struct segment **segment);
