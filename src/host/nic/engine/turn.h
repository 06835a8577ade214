/*
 * All that the engine does for a tenant is a job, and a job runs in turns. A turn is measured in
 * work, whose unit is the effort of copying one byte, so that a job reads no clock.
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
    /* The arbiter's terms. */
    uint32_t piece_bytes; /* The most to copy between reviews. */
    uint64_t work_limit;
    uint64_t wire_limit_bytes;
    uint64_t new_request_limit;        /* Start no message after this much work. */
    struct doorbell_poller *interrupt; /* If set, the turn ends when this finds another job. */
    uint64_t next_check;               /* The work at which the terms are next looked at. */
    bool is_throttled; /* A maximum rate lets it send nothing new. All else goes on. */
    uint32_t class;    /* The traffic class that it is billed to. */

    /* What the job has done. */
    uint64_t work;
    uint64_t wire_bytes;
    uint64_t unmetered_bytes; /* Of those, what is sent again, and READ responses. */
    uint64_t requests;
    uint32_t kernel_copies;
    uint64_t requested_bytes; /* The whole size of each request begun. */
    bool was_throttled;       /* It had something to send, and will be woken for that. */
};

bool turn_check(struct turn *turn);

/* A job asks this before each step. */
static inline bool turn_may_continue(struct turn *turn)
{
    return likely(turn->work < turn->next_check) || turn_check(turn);
}

static inline void turn_end(struct turn *turn)
{
    turn->work_limit = turn->next_check = 0;
}

/* Before the first step. Limits on bytes, and interruptions, still end it sooner. */
static inline void turn_extend(struct turn *turn, uint64_t least_work)
{
    turn->work_limit = max_u64(turn->work_limit, least_work);
}

/* For the arbiter, as it opens a turn: it is to move about this much, and at least one piece. */
static inline void turn_limit_bytes(struct turn *turn, uint64_t size_bytes)
{
    size_bytes = max_u64(align_down(size_bytes, SMALLEST_PIECE_BYTES), SMALLEST_PIECE_BYTES);
    turn->wire_limit_bytes = min_u64(turn->wire_limit_bytes, size_bytes);
    turn->next_check = turn->piece_bytes = min_u64(turn->piece_bytes, size_bytes);
}

/* The most that the next step may move. The turn goes on. */
static inline uint64_t turn_allowance(const struct turn *turn)
{
    uint64_t work_left = max_u64(turn->work_limit, turn->work) - turn->work;

    return max_u64(min_u64(work_left, turn->wire_limit_bytes - turn->wire_bytes),
                   turn->piece_bytes);
}

/* Copies piece by piece until the turn is interrupted. Returns how much, at least one piece. */
uint32_t turn_copy_pieces(struct turn *turn, uint8_t *to, const uint8_t *from, uint32_t size);

static inline uint32_t turn_copy(struct turn *turn, uint8_t *to, const uint8_t *from, uint32_t size)
{
    if (size > SMALLEST_PIECE_BYTES && size > turn->piece_bytes)
        return turn_copy_pieces(turn, to, from, size);
    copy_bytes(to, from, size);
    return size;
}
