#include "tenant/memory/map_lock.h"

#include <errno.h>
#include <sched.h>
#include <stdalign.h>

#include "base/os/futex.h"

/* Most calls of free() take the lock, so readers are counted in separate cache lines. */
#define STRIPES 32
#define TIMEOUT_NS (100 * MILLISECOND)
#define RETRY_NS (20 * MICROSECOND)

static struct {
    alignas(CACHE_LINE) _Atomic uint32_t holders;
} stripes[STRIPES];

/*
 * A futex. A reader raises its stripe and then reads this flag, and the writer does the reverse.
 * Both use sequential consistency, so at least one sees the other.
 */
static _Atomic uint32_t is_exclusive;
static _Atomic uint32_t threads_seen;

static HOOK_THREAD_LOCAL _Atomic uint32_t *own_stripe;
static HOOK_THREAD_LOCAL volatile uint32_t own_holds;
HOOK_THREAD_LOCAL volatile int map_calls_are_own;

void map_lock_shared(void)
{
    if (unlikely(!own_stripe))
        own_stripe = &stripes[threads_seen++ % STRIPES].holders;
    for (++*own_stripe; unlikely(is_exclusive) && !own_holds; ++*own_stripe) {
        int saved_errno = errno;

        --*own_stripe;
        futex_wait(&is_exclusive, 1, NEVER);
        errno = saved_errno;
    }
    own_holds++;
}

void map_unlock_shared(void)
{
    own_holds--;
    --*own_stripe;
}

/* A registration cache may deregister inside munmap(), so the caller's own holds are ignored. */
static bool others_hold(void)
{
    for (size_t i = 0; i < STRIPES; i++) {
        if (stripes[i].holders > (own_stripe == &stripes[i].holders ? own_holds : 0))
            return true;
    }
    return false;
}

bool map_try_lock_exclusive(void)
{
    uint64_t start_ns = clock_now_ns();

    map_calls_are_own++;
    is_exclusive = 1;
    while (others_hold()) {
        if (clock_now_ns() - start_ns > TIMEOUT_NS) {
            map_unlock_exclusive();
            return false;
        }
        clock_sleep(RETRY_NS);
    }
    return true;
}

void map_unlock_exclusive(void)
{
    is_exclusive = 0;
    futex_wake(&is_exclusive);
    map_calls_are_own--;
}

void map_lock_reset_in_child(void)
{
    for (size_t i = 0; i < STRIPES; i++)
        stripes[i].holders = own_stripe == &stripes[i].holders ? own_holds : 0;
    is_exclusive = 0;
}

long map_own_call(long number, const unsigned long *arguments)
{
    map_calls_are_own++;

    long result = syscall(number, arguments[0], arguments[1], arguments[2], arguments[3],
                          arguments[4], arguments[5]);
    map_calls_are_own--;
    return result;
}
