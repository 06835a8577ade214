/*
 * A case that is running: one load with both its ends, or a server and a client on two hosts. Each
 * stops when we hang up or die, so nothing is ever killed by name. Errors are as in child.h.
 */
#pragma once

#include "bench/load/snapshot.h"
#include "bench/matrix/deployment.h"

enum end {
    END_CLIENT, /* Or the only one. */
    END_SERVER,
    END_COUNT,
};

/* Zeroed memory is one that was never started. */
struct actor {
    struct child ends[END_COUNT];
};

static inline bool actor_has_server(const struct stage *stage, const struct test_case *test_case)
{
    return stage->is_remote && test_case->place <= PLACE_BACKWARD;
}

static inline enum host actor_host(const struct test_case *test_case, enum end end)
{
    return (test_case->place == PLACE_BACKWARD || test_case->place == PLACE_RECEIVER) !=
           (end == END_SERVER);
}

/* The command that starts one end. `ending` has the options that say when it stops. */
int actor_command(const struct stage *stage, enum side side, const struct test_case *test_case,
                  enum end end, const char *ending, struct command_line *command);

/* Returns once it is at work. Call actor_stop() even if it fails. */
int actor_start(struct actor *actor, const struct stage *stage, enum side side,
                const struct test_case *test_case);

/* An end that it does not have reads as zero. */
int actor_read(struct actor *actor, struct snapshot snapshots[END_COUNT]);

/* `error` is how things have gone. If it is 0, returns whether every end left content. */
int actor_stop(struct actor *actor, int error);
