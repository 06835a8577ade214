/*
 * The three ways in which verbs report an error. Each function takes the negative errno that the
 * library uses internally, and stores it in errno.
 */
#pragma once

#include <errno.h>
#include <stddef.h>

/* For a verb that returns a pointer. */
static inline void *null_with_errno(int error)
{
    errno = -error;
    return NULL;
}

/* For a verb that returns 0 or a positive errno. Programs print errno, so it is set too. */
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
