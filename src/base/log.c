#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static const char *program_name = "fairverbs";

void log_set_name(const char *name)
{
    program_name = name;
}

void log_line(const char *format, ...)
{
    int saved_errno = errno;
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    /* Users' text is quoted in messages, and must not start a new line or drive the terminal. */
    for (char *c = text; *c; c++) {
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            *c = '?';
    }
    dprintf(STDERR_FILENO, "%s: %s\n", program_name, text);
    errno = saved_errno;
}

int reason_set(struct reason *reason, int error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(reason->text, sizeof(reason->text), format, arguments);
    va_end(arguments);
    return error;
}
