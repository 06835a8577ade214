/*
 * A timing wheel for pacing, after Carousel (Saeed et al.): inserting and expiring take constant
 * time. An entry is a list link, and list_remove() cancels it. The caller serialises access and
 * passes in the time.
 */
#pragma once

#include "base/clock.h"
#include "base/list.h"

#define WHEEL_SLOT_NS 1024
#define WHEEL_SLOTS 4096

struct wheel {
    uint64_t due_tick; /* The first tick whose slot may hold an entry, or NEVER. */
    /* A bit per slot. Cancelling an entry leaves its bit set. */
    uint64_t occupied[WHEEL_SLOTS / 64];
    struct list slots[WHEEL_SLOTS];
};

void wheel_init(struct wheel *wheel);

/* An entry beyond the horizon, about 4 ms, expires early, and the caller must insert it again. */
void wheel_insert(struct wheel *wheel, struct list *entry, uint64_t due_ns, uint64_t now_ns);

/* Moves the entries that are due to the end of `expired`, the earliest first. */
void wheel_expire(struct wheel *wheel, uint64_t now_ns, struct list *expired);

static inline uint64_t wheel_deadline_ns(const struct wheel *wheel)
{
    return wheel->due_tick == NEVER ? NEVER : wheel->due_tick * WHEEL_SLOT_NS;
}
