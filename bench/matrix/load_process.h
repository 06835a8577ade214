/*
 * Runs one case of the matrix as `fairverbs bench load --controlled`: one process with both ends,
 * or a client and a server on two hosts. A load stops when its stdin is closed, so it ends with
 * this program even on another host. A function that fails has logged the cause, and returns a
 * negative errno.
 */
#pragma once

#include "bench/load/snapshot.h"
#include "bench/matrix/deployment.h"

/* The duration makes every load end by itself, even if its stdin is never closed. */
#define LOAD_PROCESS_CONTROLLED "--controlled --duration 7200s"

enum load_end {
    END_CLIENT, /* Also the single process that has both ends. */
    END_SERVER,
    END_COUNT,
};

/* Zeroed memory is a load that was never started. */
struct load_process {
    struct child ends[END_COUNT];
    enum host_role hosts[END_COUNT]; /* With only one host, both ends count as the sender's. */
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

/* Builds the command that starts one end. `ending` has the options that say when the load stops. */
int load_process_command(const struct deployment *deployment, enum matrix_side side,
                         const struct test_case *test_case, enum load_end end, const char *ending,
                         struct command_line *command);

/* Returns once the load is running. Call load_process_stop() even after an error. */
int load_process_start(struct load_process *process, const struct deployment *deployment,
                       enum matrix_side side, const struct test_case *test_case);

/* The same, for a command that runs both ends with the options LOAD_PROCESS_CONTROLLED. */
int load_process_start_command(struct load_process *process, const char *name,
                               const struct command_line *command);

/* Takes a snapshot of each end. An end that was not started reads as zeroes. */
int load_process_read(struct load_process *process, struct snapshot snapshots[END_COUNT]);

/*
 * Returns `error`, the caller's result so far. If that is 0, fails unless every end exits with 0.
 */
int load_process_stop(struct load_process *process, int error);
