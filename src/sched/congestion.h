/*
 * The congestion window for the RC traffic to one remote host. It is sized by delay, after FAST TCP
 * (Wei, Jin, Low and Hegde), and needs no knowledge of the link's speed.
 *
 * Once per round trip, the window moves halfway toward a goal:
 *
 *   rate = window / least delay of the round trip
 *   goal = rate * base delay + backlog
 *
 * The first term is what the path holds with no queue, so the window settles when `backlog` bytes
 * are queued at the bottleneck. Senders that share a bottleneck each keep the same backlog there,
 * and so get the same rate. For example, at 8 Gb/s with a base delay of 100 us the path holds
 * 100,000 bytes. The window settles 192 KiB above that, or 6 KiB above it in low-latency mode.
 *
 * A loss cuts the window by a quarter and sets a ceiling there, which rises slowly. A standing
 * queue hides the base delay, so if no round trip has come near the base for 10 s, the window drops
 * to its minimum for three round trips to measure the base again, as BBR does.
 *
 * The caller serialises access and passes in the time.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* The smallest window holds one full packet and a few small packets. */
#define CONGESTION_MIN_BYTES 5376

struct congestion {
    uint32_t window_bytes, ceiling_bytes, max_bytes;
    bool was_full;       /* The caller sets this when the window holds a packet back. */
    bool is_low_latency; /* A sample of this round asked for low latency. */
    uint64_t base_ns;    /* The least delay seen, which stands for the empty path. */
    uint32_t base_bytes; /* The size of the sample that had that delay. */
    uint64_t round_start_ns, round_least_ns;
    uint64_t next_cut_ns, delay_ns; /* `delay_ns` is the last round's least delay. */

    /* When a round's delay was last near the base. */
    uint64_t base_seen_ns;
    /* While the base is being measured: the rounds that remain, and the window to restore. */
    uint32_t probe_rounds, saved_window_bytes;
};

void congestion_init(struct congestion *congestion, uint32_t max_bytes);

/*
 * Takes a sample: `size_bytes` were acknowledged after `delay_ns`. With `is_low_latency`, the
 * window aims at almost no backlog, and may leave the link slightly underused.
 */
void congestion_observe(struct congestion *congestion, uint32_t size_bytes, uint64_t delay_ns,
                        bool is_low_latency, uint64_t now_ns);
/* Cuts the window, at most once per round trip. */
void congestion_note_loss(struct congestion *congestion, uint64_t now_ns);
