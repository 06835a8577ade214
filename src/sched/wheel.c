#include "sched/wheel.h"

void wheel_init(struct wheel *wheel)
{
    wheel->due_tick = NEVER;
    memset(wheel->occupied, 0, sizeof(wheel->occupied));
    for (size_t i = 0; i < WHEEL_SLOTS; i++)
        list_init(&wheel->slots[i]);
}

void wheel_insert(struct wheel *wheel, struct list *entry, uint64_t due_ns, uint64_t now_ns)
{
    uint64_t first = min_u64(now_ns / WHEEL_SLOT_NS, wheel->due_tick);

    uint64_t tick =
        clamp_u64((due_ns + WHEEL_SLOT_NS - 1) / WHEEL_SLOT_NS, first, first + WHEEL_SLOTS - 1);
    size_t slot = tick % WHEEL_SLOTS;

    list_append(&wheel->slots[slot], entry);
    wheel->occupied[slot / 64] |= UINT64_C(1) << slot % 64;
    wheel->due_tick = min_u64(wheel->due_tick, tick);
}

static uint64_t first_occupied_from(const struct wheel *wheel, uint64_t start)
{
    for (uint64_t tick = start; tick < start + WHEEL_SLOTS; tick = align_down(tick, 64) + 64) {
        uint64_t bits = wheel->occupied[tick % WHEEL_SLOTS / 64] >> tick % 64;

        if (bits)
            return tick + __builtin_ctzll(bits);
    }
    return NEVER;
}

void wheel_expire(struct wheel *wheel, uint64_t now_ns, struct list *expired)
{
    while (wheel->due_tick <= now_ns / WHEEL_SLOT_NS) {
        size_t slot = wheel->due_tick % WHEEL_SLOTS;

        list_append_all(expired, &wheel->slots[slot]);
        wheel->occupied[slot / 64] &= ~(UINT64_C(1) << slot % 64);
        wheel->due_tick = first_occupied_from(wheel, wheel->due_tick + 1);
    }
}
