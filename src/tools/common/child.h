/*
 * A supervised child process, for a single-threaded parent. The child runs in a new session, and
 * the kernel kills it if the parent dies. Every wait has a timeout. A call that fails logs the
 * cause and the child's last output, and returns a negative errno.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/clock.h"
#include "tools/common/command.h"

/* The timeout of one step, after which the child counts as stuck. */
#define CHILD_TIMEOUT_NS (20 * SECOND)

/* A zeroed struct is a child that has not been started. */
struct child {
    char name[64]; /* For messages. */
    pid_t pid;
    int output; /* A memfd that collects stdout and stderr, so the child never blocks on output. */
    int line;   /* A socket that is the child's stdin and stdout, or -1. */
    bool has_ended;
    bool is_reported; /* The child's failure has been logged. */
    int status;       /* From waitpid(), once the child has ended. */
};

/* The last part of a child's output. */
struct child_output {
    char text[4096];
};

int child_start(struct child *child, const char *name, const struct command_line *command);

/* Starts a child whose stdin and stdout are a socket. The child must exit at end of input. */
int child_start_with_socket(struct child *child, const char *name,
                            const struct command_line *command);

/*
 * Reads one line from that socket, without the newline. `goal` completes the message "did not ...".
 */
int child_read_line(struct child *child, char *line, size_t size, uint64_t timeout_ns,
                    const char *goal);

/* Closes the child's input, and waits a few seconds for the child to exit. */
void child_close_input(struct child *child);

bool child_has_ended(struct child *child);

/* Fails if the child has ended. */
int child_check_running(struct child *child);

/*
 * Polls `condition` until it is true. Fails if the child ends first, or on a timeout. `goal`
 * completes the message "did not ...".
 */
int child_await(struct child *child, bool (*condition)(void *context), void *context,
                const char *goal);

/* Waits for the child to end, and fails unless it exits with 0. */
int child_finish(struct child *child);

/* Does nothing if the child has ended. */
void child_signal(struct child *child, int number);

/* Kills the child if it still runs, and frees everything. */
void child_stop(struct child *child);

struct child_output child_read_output(const struct child *child);

/* Logs the child's name, the message and the child's output, once per child. Returns -ECHILD. */
int child_fail(struct child *child, const char *format, ...) PRINTF_LIKE(2);
