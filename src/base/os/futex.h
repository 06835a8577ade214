/* Waiting on a futex, which may lie in memory that several processes share. */
#pragma once

#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

/* Sleeps if the word holds `expected`. It may return early, so callers check their condition. */
static inline void futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t timeout_ns)
{
    struct timespec timeout = clock_timespec(timeout_ns);

    syscall(SYS_futex, word, FUTEX_WAIT, expected, timeout_ns == NEVER ? NULL : &timeout);
}

/* Wakes every waiter. */
static inline void futex_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}
