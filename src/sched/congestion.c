#include "sched/congestion.h"

#include "base/util.h"

#define FIRST_WINDOW_BYTES (64 * KIB)
#define PACKET_BYTES 4352

/*
 * The target backlog at 8 Gb/s, which is one byte per nanosecond. It scales with the square root of
 * the rate: a fast path needs more bytes to cover pauses at its ends, and on a slow path the same
 * bytes would be a long queue.
 */
#define LOOSE_BACKLOG_BYTES (192 * KIB)
#define TIGHT_BACKLOG_BYTES (6 * KIB)

#define BASE_LIFE_NS (10 * SECOND)
/* Enough rounds for the packets in flight to drain, and for a lone packet to be timed. */
#define CLOSED_ROUNDS 3

void congestion_init(struct congestion *congestion, uint32_t most_bytes)
{
    *congestion = (struct congestion){
        .window_bytes = CONGESTION_LEAST_BYTES,
        .reopened_bytes = FIRST_WINDOW_BYTES,
        .closed_rounds = 1,
        .ceiling_bytes = most_bytes,
        .most_bytes = most_bytes,
        .base_ns = NEVER,
        .round_least_ns = NEVER,
    };
}

static void resize(struct congestion *congestion)
{
    double window = congestion->window_bytes;
    double bytes_per_ns = window / (double)congestion->delay_ns;
    double backlog = congestion->is_tight ? TIGHT_BACKLOG_BYTES : LOOSE_BACKLOG_BYTES;
    /* The base may have been measured with a small packet, and a full packet takes longer. */
    double untimed = PACKET_BYTES - (double)min_u64(congestion->base_bytes, PACKET_BYTES);
    double goal = bytes_per_ns * (double)congestion->base_ns + untimed +
                  backlog * __builtin_sqrt(bytes_per_ns);

    congestion->ceiling_bytes =
        min_u64(congestion->ceiling_bytes + max_u64(PACKET_BYTES, congestion->ceiling_bytes / 64),
                congestion->most_bytes);
    congestion->window_bytes = clamp_u64(min_u64((window + goal) / 2, window * 1.5),
                                         CONGESTION_LEAST_BYTES, congestion->ceiling_bytes);
}

static void end_round(struct congestion *congestion, uint64_t now_ns)
{
    if (congestion->delay_ns <= congestion->base_ns + congestion->base_ns / 8)
        congestion->base_seen_ns = now_ns;
    if (congestion->closed_rounds) {
        if (--congestion->closed_rounds == 0)
            congestion->window_bytes =
                min_u64(congestion->reopened_bytes, congestion->ceiling_bytes);
    } else if (now_ns - congestion->base_seen_ns > BASE_LIFE_NS) {
        congestion->reopened_bytes = congestion->window_bytes;
        congestion->window_bytes = CONGESTION_LEAST_BYTES;
        congestion->closed_rounds = CLOSED_ROUNDS;
        congestion->base_ns = NEVER / 2;
    } else if (congestion->was_full) {
        resize(congestion);
    }
}

void congestion_observe(struct congestion *congestion, uint32_t size_bytes, uint64_t delay_ns,
                        bool is_tight, uint64_t now_ns)
{
    delay_ns = max_u64(delay_ns, 1);
    if (delay_ns < congestion->base_ns) {
        congestion->base_ns = delay_ns;
        congestion->base_bytes = size_bytes;
    }
    /* Use the round's least delay. A mean would be inflated whenever a process loses its core. */
    congestion->round_least_ns = min_u64(congestion->round_least_ns, delay_ns);
    congestion->is_tight |= is_tight;
    if (now_ns - congestion->round_start_ns < congestion->round_least_ns)
        return;
    congestion->delay_ns = congestion->round_least_ns;
    end_round(congestion, now_ns);
    congestion->round_start_ns = now_ns;
    congestion->round_least_ns = NEVER;
    congestion->was_full = congestion->is_tight = false;
}

void congestion_note_loss(struct congestion *congestion, uint64_t now_ns)
{
    if (now_ns < congestion->next_cut_ns || congestion->closed_rounds)
        return;
    congestion->next_cut_ns = now_ns + congestion->delay_ns;
    congestion->window_bytes = congestion->ceiling_bytes =
        max_u64(congestion->window_bytes / 4 * 3, CONGESTION_LEAST_BYTES);
}
