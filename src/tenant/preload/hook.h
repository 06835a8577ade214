/* Defining a function that takes the place of libc's. */
#pragma once

/*
 * Ours have other names in C. libc's headers promise the compiler that no path is NULL, though
 * programs pass NULL, and may define these names inline.
 */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists.
#define HOOK(type, name, parameters)                                                   \
    __attribute__((visibility("default"))) type hook_##name parameters __asm__(#name); \
    type hook_##name parameters
#define ALIAS(other, name)                                      \
    extern __typeof__(hook_##name) hook_##other __asm__(#other) \
        __attribute__((visibility("default"), alias(#name)))
// NOLINTEND(bugprone-macro-parentheses)
