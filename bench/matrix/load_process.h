/*
 * A case that is running: one load with both its ends, or a server and a client on two hosts. Each
 * stops when we hang up or die, so nothing is ever killed by name. Errors are as in child.h.
 */
#pragma once

#include "bench/load/snapshot.h"
#include "bench/matrix/deployment.h"

enum load_end {
    END_CLIENT, /* Or the only one. */
    END_SERVER,
    END_COUNT,
};

/* Zeroed memory is one that was never started. */
struct load_process {
    struct child ends[END_COUNT];
};

static inline bool load_process_has_server(const struct deployment *deployment,
                                           const struct test_case *test_case)
{
    return deployment->is_remote && test_case->place <= PLACE_BACKWARD;
}

static inline enum host_role load_process_host(const struct test_case *test_case, enum load_end end)
{
    return (test_case->place == PLACE_BACKWARD || test_case->place == PLACE_RECEIVER) !=
           (end == END_SERVER);
}

/* The command that starts one end. `ending` has the options that say when it stops. */
int load_process_command(const struct deployment *deployment, enum matrix_side side,
                         const struct test_case *test_case, enum load_end end, const char *ending,
                         struct command_line *command);

/* Returns once it is at work. Call actor_stop() even if it fails. */
int load_process_start(struct load_process *process, const struct deployment *deployment,
                       enum matrix_side side, const struct test_case *test_case);

/* An end that it does not have reads as zero. */
int load_process_read(struct load_process *process, struct snapshot snapshots[END_COUNT]);

/* `error` is how things have gone. If it is 0, returns whether every end left content. */
int load_process_stop(struct load_process *process, int error);
