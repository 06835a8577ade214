/*
 * Records which of a sender's recent sequence numbers have been seen, in a ring of bits as in RFC
 * 6479. Only the engine's thread uses a window.
 */
#pragma once

#include <stdbool.h>

#include "base/util.h"

/*
 * All tenants and traffic classes of a host share its sequence numbers, and the network may let one
 * class overtake another by many packets.
 */
#define REPLAY_WINDOW_PACKETS 65536
#define REPLAY_WINDOW_WORDS (REPLAY_WINDOW_PACKETS / 64 + 1)

struct replay_window {
    uint64_t first, highest;
    uint64_t seen[REPLAY_WINDOW_WORDS];
};

/* Empties the window, and from then on rejects any number below `first`. */
static inline void replay_window_start(struct replay_window *window, uint64_t first)
{
    window->first = window->highest = first;
    memset(window->seen, 0, sizeof(window->seen));
}

/* Records the number. Returns false if the number has been seen before, or is too old to tell. */
static inline bool replay_window_admit(struct replay_window *window, uint64_t sequence)
{
    uint64_t *word = &window->seen[sequence / 64 % REPLAY_WINDOW_WORDS];
    uint64_t bit = UINT64_C(1) << sequence % 64;

    if (sequence > window->highest) {
        uint64_t entered = min_u64(sequence / 64 - window->highest / 64, REPLAY_WINDOW_WORDS);

        for (uint64_t i = 0; i < entered; i++)
            window->seen[(sequence / 64 - i) % REPLAY_WINDOW_WORDS] = 0;
        window->highest = sequence;
    }
    if (sequence < window->first || window->highest - sequence >= REPLAY_WINDOW_PACKETS ||
        *word & bit)
        return false;
    *word |= bit;
    return true;
}
