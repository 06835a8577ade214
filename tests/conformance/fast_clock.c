/*
 * A preload that makes gettimeofday() run fast. perftest uses it only to calibrate the processor's
 * clock, spinning for a fifth of a second each time, and twice for each size of a latency test.
 * Its figures then mean nothing, but no test reads them. fairverbs itself uses another clock.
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
