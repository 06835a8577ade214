#include "host/nic/engine/idling.h"

#include "base/clock.h"
#include "base/util.h"

/* On a core of its own the engine spins this long before it sleeps, since waking costs a tenant. */
#define SPIN_NS (300 * MICROSECOND)
#define OFFER_NS (50 * MICROSECOND)
/* This is long enough for a poller on another core to answer what it has just been given. */
#define SHARED_OFFER_NS (5 * MICROSECOND)

/* A yield that returns sooner than this has run no other thread. */
#define SHORTEST_ABSENCE_NS 1500
/* A thread that keeps the core this long is computing. */
#define LONG_ABSENCE_NS (300 * MICROSECOND)
#define SHORTEST_SPELL_NS (2 * MILLISECOND)
#define CONTESTED_SPELL_NS (16 * MILLISECOND)
#define LONGEST_SPELL_NS (64 * MILLISECOND)

bool idling_prefers_sleep(const struct idling *idling, uint64_t now_ns)
{
    return now_ns - idling->worked_ns > SPIN_NS || now_ns < idling->spell_end_ns;
}

bool idling_core_is_contested(const struct idling *idling, uint64_t now_ns)
{
    return idling->spell_ns >= CONTESTED_SPELL_NS && now_ns < idling->spell_end_ns;
}

static void start_spell(struct idling *idling, uint64_t left_ns, uint64_t back_ns)
{
    bool is_repeated = left_ns < idling->spell_end_ns + 2 * idling->spell_ns;

    idling->spell_ns =
        is_repeated ? min_u64(2 * idling->spell_ns, LONGEST_SPELL_NS) : SHORTEST_SPELL_NS;
    idling->spell_end_ns = back_ns + idling->spell_ns;
}

uint64_t idling_spin(struct idling *idling, uint64_t now_ns, bool must_yield)
{
    uint64_t patience_ns = yielding_core_is_shared(&idling->yielding) ? SHARED_OFFER_NS : OFFER_NS;

    if (!must_yield && !idling->is_awaited &&
        now_ns - max_u64(idling->worked_ns, idling->offered_ns) <= patience_ns)
        return clock_now_ns();
    yielding_yield(&idling->yielding);
    idling->offered_ns = clock_now_ns();

    /* The scheduler may pass over a poller in another group, which it thinks has had its share. */
    uint64_t absence_ns = idling->offered_ns - now_ns;
    idling->is_awaited &= absence_ns < SHORTEST_ABSENCE_NS && now_ns - idling->worked_ns < OFFER_NS;
    if (absence_ns > LONG_ABSENCE_NS)
        start_spell(idling, now_ns, idling->offered_ns);
    return idling->offered_ns;
}
