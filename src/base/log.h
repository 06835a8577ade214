/* Messages for people: one line each, on stderr, led by the program's name. */
#pragma once

#include "base/util.h"

/* `name` must outlive the program. The default is "fairverbs". */
void log_set_name(const char *name);

/*
 * Writes the line with one system call, and leaves errno as it was. A line that keeps repeating is
 * left out, by the rules of log_limit.h. Another line says how often, when the log is next used
 * after the limit has passed, or when the process exits. Any thread may call, and so may a forked
 * child, which starts with limits of its own.
 */
void log_line(const char *format, ...) PRINTF_LIKE(1);

/* The same with no limit, for a record that must be whole, such as that of changes of policy. */
void log_line_always(const char *format, ...) PRINTF_LIKE(1);

/* Why an operation failed, in words that its caller can show or pass on. */
struct reason {
    char text[400];
};

/* Fills `reason` and returns `error`, so that a failure is one statement. */
int reason_set(struct reason *reason, int error, const char *format, ...) PRINTF_LIKE(3);
