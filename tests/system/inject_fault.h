/* Runs `fairverbs fault` with these arguments, which acts on the calling program's own tenant. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "verbs/fixture/harness.h"

__attribute__((format(printf, 1, 2))) static inline void inject_fault(const char *format, ...)
{
    char command[256] = "fairverbs fault ";
    size_t used = strlen(command);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(command + used, sizeof(command) - used, format, arguments);
    va_end(arguments);
    assert_int_equal(system(command), 0); // NOLINT(cert-env33-c): it is the command under test.
}
