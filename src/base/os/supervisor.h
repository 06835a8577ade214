/*
 * Restarts a process that has died. A process on the swap path cannot leave that to the service
 * manager, whose own pages may be on the stalled swap device.
 *
 * On the swap path, a child must also start and run with no free memory. So the supervisor keeps
 * the child's program and libraries in memory, holds a reserve (memory_reserve.h), and relays the
 * output of both processes (output_relay.h).
 */
#pragma once

#include <stdbool.h>

#include "base/log.h"

struct supervision {
    const char *child_name; /* For messages. */
    /* Zero, unless the caller has called swap_path_enter(). */
    size_t reserve_bytes;
    void (*announce)(void); /* If not NULL, it is called when the first child is ready. */
};

/*
 * Forks a child, and forks again whenever the child dies or fails. The caller is single-threaded.
 *
 * In each child, it returns a descriptor for supervisor_report_ready(), which survives exec(). The
 * child is killed if the supervisor is. SIGHUP, SIGINT, SIGQUIT and SIGTERM are passed on to the
 * child once it is ready.
 *
 * In the supervisor, it returns -1 with the status to exit with: when a child has exited with
 * success, when the first child has failed to start, or when SIGINT, SIGQUIT or SIGTERM has arrived
 * and a child then fails to start.
 */
int supervisor_fork(const struct supervision *supervision, int *exit_status);

void supervisor_report_ready(int fd);
