/*
 * A congestion window that is sized by delay, after FAST TCP (Wei, Jin, Low and Hegde). Each round
 * trip it moves toward what the path holds when empty, plus a small backlog at the bottleneck.
 * Those who share a bottleneck keep the same backlog there, and so get the same rate. Nobody needs
 * to know the link's speed. Losses put a ceiling over the window, which lifts slowly.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* The least window has room for one whole packet beside a few small ones. */
#define CONGESTION_LEAST_BYTES 5376

struct congestion {
    uint32_t window_bytes, ceiling_bytes, most_bytes;
    bool was_full;       /* The owner sets it when the window holds something back. */
    bool is_tight;       /* Someone who minds delay shared this round. */
    uint64_t base_ns;    /* The delay of the empty path, */
    uint32_t base_bytes; /* for so many bytes. */
    uint64_t round_start_ns, round_least_ns;
    uint64_t next_cut_ns, delay_ns;

    /* When the base has long not been seen, the window closes for a moment to measure it again. */
    uint64_t base_seen_ns;
    uint32_t closed_rounds, reopened_bytes;
};

void congestion_init(struct congestion *congestion, uint32_t most_bytes);

/* `size_bytes` took `delay_ns`. With `is_tight`, it aims at almost no backlog, and may leave a
 * little of the link idle. */
void congestion_observe(struct congestion *congestion, uint32_t size_bytes, uint64_t delay_ns,
                        bool is_tight, uint64_t now_ns);
void congestion_note_loss(struct congestion *congestion, uint64_t now_ns);
