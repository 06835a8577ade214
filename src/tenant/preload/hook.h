/* What a function needs in order to override libc's. */
#pragma once

#include <errno.h>

/* Turns a negative errno into a failure of libc's kind. */
static inline int fail(int error)
{
    errno = -error;
    return -1;
}

/*
 * A hook's C name is hook_NAME, and only its symbol is NAME. libc's headers may define NAME inline,
 * and they declare its path as never NULL, though programs do pass NULL.
 */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists.
#define HOOK(type, name, parameters)                                                   \
    __attribute__((visibility("default"))) type hook_##name parameters __asm__(#name); \
    type hook_##name parameters
#define ALIAS(other, name)                                      \
    extern __typeof__(hook_##name) hook_##other __asm__(#other) \
        __attribute__((visibility("default"), alias(#name)))
// NOLINTEND(bugprone-macro-parentheses)
