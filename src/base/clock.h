/*
 * The monotonic clock. Every time in this project is in its nanoseconds, and NEVER is no deadline.
 */
#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define NEVER UINT64_MAX

/* Reads any of the kernel's clocks. Returns zero if the clock cannot be read. */
static inline uint64_t clock_read_ns(clockid_t clock)
{
    struct timespec now = {0};

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t clock_now_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

/*
 * The CPU time of all of a process's threads, or zero if the process has exited. /proc has the same
 * figure only in clock ticks.
 */
static inline uint64_t clock_process_cpu_ns(pid_t pid)
{
    clockid_t clock;

    return clock_getcpuclockid(pid, &clock) ? 0 : clock_read_ns(clock);
}

/*
 * The deadline `duration_ns` from now, or NEVER if the duration is so long that it could overflow.
 */
static inline uint64_t clock_after(uint64_t now_ns, uint64_t duration_ns)
{
    return duration_ns > NEVER / 2 ? NEVER : now_ns + duration_ns;
}

static inline struct timespec clock_timespec(uint64_t ns)
{
    return (struct timespec){.tv_sec = (time_t)(ns / SECOND), .tv_nsec = (long)(ns % SECOND)};
}

/* A signal ends the sleep early. */
static inline void clock_sleep(uint64_t duration_ns)
{
    struct timespec duration = clock_timespec(duration_ns);

    nanosleep(&duration, NULL);
}
