#include "host/nic/engine/idling.h"

#include "base/clock.h"
#include "base/util.h"

/*
 * On a core of its own the engine spins this long before it sleeps, because a tenant pays a system
 * call to wake the engine.
 */
#define SPIN_NS (300 * MICROSECOND)
#define YIELD_INTERVAL_NS (50 * MICROSECOND)
/* This is long enough for a poller on another core to react to what it has just been given. */
#define SHARED_YIELD_INTERVAL_NS (5 * MICROSECOND)

/* A yield that returns sooner than this has run no other thread. */
#define SHORTEST_OFF_CPU_NS 1500
/* A thread that keeps the core this long is computing. */
#define LONG_OFF_CPU_NS (300 * MICROSECOND)
#define SHORTEST_SLEEP_PERIOD_NS (2 * MILLISECOND)
#define CONTENDED_SLEEP_PERIOD_NS (16 * MILLISECOND)
#define LONGEST_SLEEP_PERIOD_NS (64 * MILLISECOND)

bool idling_prefers_sleep(const struct idling *idling, uint64_t now_ns)
{
    return now_ns - idling->worked_ns > SPIN_NS || now_ns < idling->sleep_period_end_ns;
}

bool idling_core_is_contended(const struct idling *idling, uint64_t now_ns)
{
    return idling->sleep_period_ns >= CONTENDED_SLEEP_PERIOD_NS &&
           now_ns < idling->sleep_period_end_ns;
}

static void start_sleep_period(struct idling *idling, uint64_t left_ns, uint64_t back_ns)
{
    bool is_repeated = left_ns < idling->sleep_period_end_ns + 2 * idling->sleep_period_ns;

    idling->sleep_period_ns = is_repeated
                                  ? min_u64(2 * idling->sleep_period_ns, LONGEST_SLEEP_PERIOD_NS)
                                  : SHORTEST_SLEEP_PERIOD_NS;
    idling->sleep_period_end_ns = back_ns + idling->sleep_period_ns;
}

uint64_t idling_spin(struct idling *idling, uint64_t now_ns, bool must_yield)
{
    uint64_t interval_ns =
        yielding_core_is_shared(&idling->yielding) ? SHARED_YIELD_INTERVAL_NS : YIELD_INTERVAL_NS;

    if (!must_yield && !idling->poller_has_work &&
        now_ns - max_u64(idling->worked_ns, idling->yielded_ns) <= interval_ns)
        return clock_now_ns();
    yielding_yield(&idling->yielding);
    idling->yielded_ns = clock_now_ns();

    /*
     * A yield may not run the poller, if the poller is in another scheduling group that has had its
     * share. So keep yielding for a while.
     */
    uint64_t off_cpu_ns = idling->yielded_ns - now_ns;
    idling->poller_has_work &=
        off_cpu_ns < SHORTEST_OFF_CPU_NS && now_ns - idling->worked_ns < YIELD_INTERVAL_NS;
    if (off_cpu_ns > LONG_OFF_CPU_NS)
        start_sleep_period(idling, now_ns, idling->yielded_ns);
    return idling->yielded_ns;
}
