/*
 * A supervised process. It has a session of its own, as if it came from another terminal, and the
 * kernel kills it if we die. Every wait is bounded. A call that fails has said why on stderr, with
 * the child's last output, and returns a negative errno.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/clock.h"
#include "tools/common/command.h"

/* How long any one step may take before its process counts as stuck. */
#define CHILD_PATIENCE_NS (20 * SECOND)

/* Zeroed memory is a child that was never started. */
struct child {
    char name[64]; /* For messages. */
    pid_t pid;
    int output; /* A memfd with its stdout and stderr, so it never blocks on us. */
    int line;   /* A socket that is its stdin and stdout instead, or negative. */
    bool has_ended;
    bool is_reported; /* Its failure has been told. */
    int status;       /* From waitpid(), once it has ended. */
};

/* The end of what a child has written. */
struct child_output {
    char text[4096];
};

int child_start(struct child *child, const char *name, const struct command_line *command);

/* Starts one that talks with us. It is to end when its input does. */
int child_start_on_line(struct child *child, const char *name, const struct command_line *command);

/* Reads a whole line from such a child, with no newline. `goal` completes "did not ...". */
int child_hear(struct child *child, char *line, size_t size, uint64_t timeout_ns, const char *goal);

/* Ends its input, and gives it a few seconds to end by itself. */
void child_hang_up(struct child *child);

bool child_has_ended(struct child *child);

/* Fails if the child has ended. */
int child_check_running(struct child *child);

/* Waits until `holds` does, and fails if the child ends first. `goal` completes "did not ...". */
int child_await(struct child *child, bool (*condition)(void *context), void *context,
                const char *goal);

/* Waits for the child to end, and fails unless it exits with 0. */
int child_finish(struct child *child);

/* Does nothing to a child that has ended. */
void child_signal(struct child *child, int number);

/* Kills the child if it still runs, and frees everything. */
void child_stop(struct child *child);

struct child_output child_read_output(const struct child *child);

/* Says that the child did what `format` tells, and shows its output, once. Returns -ECHILD. */
int child_fail(struct child *child, const char *format, ...) PRINTF_LIKE(2);
