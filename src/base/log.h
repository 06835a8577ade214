/* Log messages: one line each, on stderr, after the program's name. Any thread may call. */
#pragma once

#include "base/util.h"

/* Call before any thread starts. `name` is not copied. The default is "fairverbs". */
void log_set_name(const char *name);

/*
 * Writes the line with one system call, and preserves errno. A line that keeps repeating is left
 * out, by the rules of log_limit.h. The number left out is reported by the first call after the
 * limit has passed, or when the process exits. A forked child may call too, and starts with fresh
 * limits.
 */
void log_line(const char *format, ...) PRINTF_LIKE(1);

/* As log_line() with no rate limit, for lines that must all appear, such as changes of policy. */
void log_line_always(const char *format, ...) PRINTF_LIKE(1);

/* Why an operation failed, in words that its caller can show or pass on. */
struct reason {
    char text[400];
};

/* Fills `reason` and returns `error`, so that `return reason_set(...)` reports a failure. */
int reason_set(struct reason *reason, int error, const char *format, ...) PRINTF_LIKE(3);
