/* The monotonic clock. All times in this project are its nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define NEVER UINT64_MAX

/* Any of the kernel's clocks; zero if it cannot be read. */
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

/* What all of a process's threads have used, or zero if it has gone. /proc has only ticks. */
static inline uint64_t clock_process_cpu_ns(pid_t pid)
{
    clockid_t clock;

    return clock_getcpuclockid(pid, &clock) ? 0 : clock_read_ns(clock);
}

/* NEVER if that is too far. */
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
