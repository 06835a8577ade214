/*
 * The turn: the unit in which the engine's time is given out.
 *
 * Everything that the engine does for a tenant is a job (port/job.h). The arbiter picks a job, sets
 * the limits in `struct turn`, and runs the job. Nothing preempts a job. The job works in steps,
 * adds what each step did to the turn, and returns once turn_may_continue() is false.
 *
 * Work. Reading the clock costs about as much as a small request, so a job does not measure time.
 * It counts work instead, in units of the effort of copying one byte. A request adds
 * WORK_PER_REQUEST, and a system call adds WORK_PER_SYSTEM_CALL. The arbiter converts between work
 * and time.
 *
 * Pieces. A turn is divided into pieces of `piece_bytes` of work. The limits are checked only
 * between pieces, so within a piece turn_may_continue() is one comparison. A turn always gets at
 * least one piece, so every job makes progress.
 *
 * Interruption. Short turns would give low latency, but would spend much of the bandwidth on
 * scheduling. So a turn may be long, and between pieces the engine polls for new work, even in the
 * middle of a copy. If that wakes another job, the turn ends. A tenant that has just posted
 * therefore waits for one piece of the running turn, and not for all of it.
 *
 * port/arbiter.c explains how a turn is sized and charged. Only the engine's thread uses a turn.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/copy.h"
#include "host/nic/engine/doorbell_poller.h"

#define LONGEST_TURN_NS (20 * MICROSECOND)
#define SMALLEST_PIECE_BYTES 1024
#define WORK_PER_REQUEST 512
#define WORK_PER_SYSTEM_CALL (64 * KIB)

struct turn {
    /* The limits, which the arbiter sets. */
    uint32_t piece_bytes; /* The most work between two checks of the limits. */
    uint64_t work_limit;
    uint64_t wire_limit_bytes; /* The most payload that the turn may move. */
    uint64_t
        wire_limit_ns; /* No new request starts after this much of `message_ns` and `stall_ns`. */
    uint64_t new_request_limit; /* No new request starts after this much work. */
    /* If set, the turn ends when a scan of this poller wakes a job. */
    struct doorbell_poller *interrupt;
    uint64_t next_check; /* The value of `work` at which the limits are next checked. */
    /*
     * A rate limit forbids sending anything new. The job may still complete requests and respond.
     */
    bool is_throttled;
    uint32_t class; /* The traffic class that the turn is charged to. */

    /* What the job has done. */
    uint64_t work;
    uint64_t wire_bytes; /* Payload moved, within this host too. */
    /*
     * The part of `wire_bytes` that rate limits ignore: retransmissions, and READ responses to
     * other hosts.
     */
    uint64_t unmetered_bytes;
    uint64_t requests; /* Requests started. */
    uint32_t kernel_copies;
    uint64_t requested_bytes; /* The total size of the requests started. */
    /* `is_throttled` held something back, so the limiter must wake the job later. */
    bool held_work_back;

    /* Only on a port that models a NIC's timing (transport/timing_model.h). */
    bool has_missed_cache;
    double message_ns; /* The requests' time on the wire, at the port's message rate. */
    uint64_t stall_ns; /* The time for which cache misses stall the wire. */
};

/* The slow half of turn_may_continue(): checks the limits, and polls for new work. */
bool turn_check(struct turn *turn);

/* A job calls this before each step, and returns if the result is false. */
static inline bool turn_may_continue(struct turn *turn)
{
    return likely(turn->work < turn->next_check) || turn_check(turn);
}

static inline void turn_end(struct turn *turn)
{
    turn->work_limit = turn->next_check = 0;
}

/*
 * Raises the work limit. Call this before the first step. The limit on bytes, and interruption, can
 * still end the turn sooner.
 */
static inline void turn_extend(struct turn *turn, uint64_t least_work)
{
    turn->work_limit = max_u64(turn->work_limit, least_work);
}

/*
 * Limits a turn that has not begun to about `size_bytes`, but to no less than the smallest piece.
 */
static inline void turn_limit_bytes(struct turn *turn, uint64_t size_bytes)
{
    size_bytes = max_u64(align_down(size_bytes, SMALLEST_PIECE_BYTES), SMALLEST_PIECE_BYTES);
    turn->wire_limit_bytes = min_u64(turn->wire_limit_bytes, size_bytes);
    turn->next_check = turn->piece_bytes = min_u64(turn->piece_bytes, size_bytes);
}

/*
 * Returns the most bytes that the next step may move. turn_may_continue() must have returned true.
 */
static inline uint64_t turn_allowance(const struct turn *turn)
{
    uint64_t work_left = max_u64(turn->work_limit, turn->work) - turn->work;

    return max_u64(min_u64(work_left, turn->wire_limit_bytes - turn->wire_bytes),
                   turn->piece_bytes);
}

/*
 * Copies piece by piece, and stops early if the turn is interrupted. Returns the bytes copied,
 * which are at least one piece.
 */
uint32_t turn_copy_pieces(struct turn *turn, uint8_t *to, const uint8_t *from, uint32_t size);

/*
 * Returns the bytes copied. A copy of at most one piece is always whole. The caller adds the work.
 */
static inline uint32_t turn_copy(struct turn *turn, uint8_t *to, const uint8_t *from, uint32_t size)
{
    if (size > SMALLEST_PIECE_BYTES && size > turn->piece_bytes)
        return turn_copy_pieces(turn, to, from, size);
    copy_bytes(to, from, size);
    return size;
}
