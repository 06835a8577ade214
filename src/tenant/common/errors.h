/* HDR */
#pragma once

#include <errno.h>
#include <stddef.h>

/* For a verb that returns a pointer. `error` is a negative errno. */
static inline void *null_with_errno(int error)
{
    errno = -error;
    return NULL;
}

/* For a verb that returns a positive errno. Programs print errno too, so that is set as well. */
static inline int positive_errno(int error)
{
    if (error)
        errno = -error;
    return -error;
}

/* For a verb that returns -1. */
static inline int minus_one_with_errno(int error)
{
    errno = -error;
    return -1;
}
