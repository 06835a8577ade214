/*
 * An assertion for where cmocka's cannot be used: in a fuzzer, on another thread, or in a plain
 * main().
 */
#pragma once

#include <stdio.h>
#include <stdlib.h>

static inline void require(int holds, const char *file, int line, const char *condition)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: it is not so that %s\n", file, line, condition);
    abort();
}

#define REQUIRE(condition) require(!!(condition), __FILE__, __LINE__, #condition)
