/* Messages for people: one line each, on stderr, led by the program's name. */
#pragma once

#include "base/util.h"

/* `name` must outlive the program. The default is "fairverbs". */
void log_set_name(const char *name);

/* Writes the line with one system call, and leaves errno as it was. */
void log_line(const char *format, ...) PRINTF_LIKE(1);

/* Why an operation failed, in words that its caller can show or pass on. */
struct reason {
    char text[400];
};

/* Fills `reason` and returns `error`, so that a failure is one statement. */
int reason_set(struct reason *reason, int error, const char *format, ...) PRINTF_LIKE(3);
