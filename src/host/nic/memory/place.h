/*
 * Stores into a tenant's mapped memory, in the order that programs rely on. Each function returns
 * the bytes stored, which are fewer than `size` only if the turn was interrupted between pieces.
 * Only the engine's thread calls these functions.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "host/nic/engine/turn.h"

static inline uint32_t place_bytes(struct turn *turn, uint8_t *to, const uint8_t *data,
                                   uint32_t size)
{
    /* Nothing that was placed earlier may land after these bytes. */
    atomic_thread_fence(memory_order_release);
    return turn_copy(turn, to, data, size);
}

/*
 * A program may be spinning on a WRITE's last byte, or on its last word if that is aligned. So
 * store that byte or word last, with release order.
 */
static inline uint32_t place_end_of_write(struct turn *turn, uint8_t *to, const uint8_t *data,
                                          uint32_t size)
{
    uint8_t *end = to + size;
    bool ends_in_word = size >= sizeof(uint64_t) && (uintptr_t)end % sizeof(uint64_t) == 0;
    uint32_t body = size - (ends_in_word ? sizeof(uint64_t) : 1);
    uint32_t placed = place_bytes(turn, to, data, body);
    uint64_t word;

    if (placed < body)
        return placed;
    if (ends_in_word) {
        memcpy(&word, data + body, sizeof(word));
        atomic_store_explicit((_Atomic uint64_t *)end - 1, word, memory_order_release);
    } else {
        atomic_store_explicit((_Atomic uint8_t *)end - 1, data[body], memory_order_release);
    }
    return size;
}
