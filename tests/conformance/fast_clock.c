/*
 * A preloaded library that makes gettimeofday() run fast. perftest uses that call only to calibrate
 * the CPU's clock, and spins for 200 ms each time, twice for each size of a latency test. Its
 * figures become meaningless, but no test reads them. fairverbs itself uses another clock.
 */
#include <sys/time.h>

#include "base/clock.h"

#define SPEED_UP 50

int gettimeofday(struct timeval *restrict tv, void *restrict tz)
{
    uint64_t now_us = clock_now_ns() * SPEED_UP / MICROSECOND;

    (void)tz;
    *tv = (struct timeval){.tv_sec = now_us / 1000000, .tv_usec = now_us % 1000000};
    return 0;
}
