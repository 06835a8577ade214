#include "sched/congestion.h"

#include "base/util.h"

#define INITIAL_WINDOW_BYTES (64 * KIB)
#define PACKET_BYTES 4352

/*
 * The target backlog at 8 Gb/s, which is one byte per nanosecond. It scales with the square root of
 * the rate: a fast path needs more bytes to cover pauses at its ends, and on a slow path the same
 * bytes would be a long queue.
 */
#define NORMAL_BACKLOG_BYTES (192 * KIB)
#define LOW_LATENCY_BACKLOG_BYTES (6 * KIB)

#define BASE_LIFE_NS (10 * SECOND)
/* Enough rounds for the packets in flight to drain, and for a lone packet to be timed. */
#define PROBE_ROUNDS 3

void congestion_init(struct congestion *congestion, uint32_t max_bytes)
{
    *congestion = (struct congestion){
        .window_bytes = CONGESTION_MIN_BYTES,
        .saved_window_bytes = INITIAL_WINDOW_BYTES,
        .probe_rounds = 1,
        .ceiling_bytes = max_bytes,
        .max_bytes = max_bytes,
        .base_ns = NEVER,
        .round_least_ns = NEVER,
    };
}

static void resize(struct congestion *congestion)
{
    double window = congestion->window_bytes;
    double bytes_per_ns = window / (double)congestion->delay_ns;
    double backlog = congestion->is_low_latency ? LOW_LATENCY_BACKLOG_BYTES : NORMAL_BACKLOG_BYTES;
    /* The base may have been measured with a small packet, and a full packet takes longer. */
    double untimed = PACKET_BYTES - (double)min_u64(congestion->base_bytes, PACKET_BYTES);
    double goal = bytes_per_ns * (double)congestion->base_ns + untimed +
                  backlog * __builtin_sqrt(bytes_per_ns);

    congestion->ceiling_bytes =
        min_u64(congestion->ceiling_bytes + max_u64(PACKET_BYTES, congestion->ceiling_bytes / 64),
                congestion->max_bytes);
    congestion->window_bytes = clamp_u64(min_u64((window + goal) / 2, window * 1.5),
                                         CONGESTION_MIN_BYTES, congestion->ceiling_bytes);
}

static void end_round(struct congestion *congestion, uint64_t now_ns)
{
    if (congestion->delay_ns <= congestion->base_ns + congestion->base_ns / 8)
        congestion->base_seen_ns = now_ns;
    if (congestion->probe_rounds) {
        if (--congestion->probe_rounds == 0)
            congestion->window_bytes =
                min_u64(congestion->saved_window_bytes, congestion->ceiling_bytes);
    } else if (now_ns - congestion->base_seen_ns > BASE_LIFE_NS) {
        congestion->saved_window_bytes = congestion->window_bytes;
        congestion->window_bytes = CONGESTION_MIN_BYTES;
        congestion->probe_rounds = PROBE_ROUNDS;
        congestion->base_ns = NEVER / 2;
    } else if (congestion->was_full) {
        resize(congestion);
    }
}

void congestion_observe(struct congestion *congestion, uint32_t size_bytes, uint64_t delay_ns,
                        bool is_low_latency, uint64_t now_ns)
{
    delay_ns = max_u64(delay_ns, 1);
    if (delay_ns < congestion->base_ns) {
        congestion->base_ns = delay_ns;
        congestion->base_bytes = size_bytes;
    }
    /* Use the round's least delay. A mean would be inflated whenever a process loses its core. */
    congestion->round_least_ns = min_u64(congestion->round_least_ns, delay_ns);
    congestion->is_low_latency |= is_low_latency;
    if (now_ns - congestion->round_start_ns < congestion->round_least_ns)
        return;
    congestion->delay_ns = congestion->round_least_ns;
    end_round(congestion, now_ns);
    congestion->round_start_ns = now_ns;
    congestion->round_least_ns = NEVER;
    congestion->was_full = congestion->is_low_latency = false;
}

void congestion_note_loss(struct congestion *congestion, uint64_t now_ns)
{
    if (now_ns < congestion->next_cut_ns || congestion->probe_rounds)
        return;
    congestion->next_cut_ns = now_ns + congestion->delay_ns;
    congestion->window_bytes = congestion->ceiling_bytes =
        max_u64(congestion->window_bytes / 4 * 3, CONGESTION_MIN_BYTES);
}
