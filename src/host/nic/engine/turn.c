#include "host/nic/engine/turn.h"

/* Copying this much takes about as long as fetching a cache line from a distant core. */
#define TAIL_BYTES (8 * KIB)

static bool is_interrupted(struct turn *turn)
{
    if (!turn->interrupt || likely(!doorbell_poller_scan(turn->interrupt)))
        return false;
    turn_end(turn);
    return true;
}

bool turn_check(struct turn *turn)
{
    if (turn->work >= turn->work_limit || turn->wire_bytes >= turn->wire_limit_bytes ||
        is_interrupted(turn))
        return false;
    turn->next_check =
        turn->work + min_u64(turn->piece_bytes, turn->wire_limit_bytes - turn->wire_bytes);
    return true;
}

/*
 * Reading a watched send queue is a cache miss once its tenant has posted. So prefetch the watched
 * lines shortly before the piece ends, which hides the miss behind the rest of the copy.
 */
static void copy_piece(const struct turn *turn, uint8_t *to, const uint8_t *from, uint32_t size)
{
    uint32_t head = turn->interrupt && size > 2 * TAIL_BYTES ? size - TAIL_BYTES : 0;

    if (head) {
        copy_bytes(to, from, head);
        doorbell_poller_prefetch(turn->interrupt);
    }
    copy_bytes(to + head, from + head, size - head);
}

uint32_t turn_copy_pieces(struct turn *turn, uint8_t *to, const uint8_t *from, uint32_t size)
{
    uint32_t piece = turn->piece_bytes;
    uint32_t done = 0;

    for (; size - done > piece; done += piece) {
        copy_piece(turn, to + done, from + done, piece);
        if (is_interrupted(turn))
            return done + piece;
    }
    copy_bytes(to + done, from + done, size - done);
    return size;
}
