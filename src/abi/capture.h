/*
 * The ring through which the engine hands packets to `fairverbs capture`. The command allocates the
 * ring. The engine thread is the only producer, and the command is the only consumer.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "base/util.h"

#define CAPTURE_RING_BYTES (32 * MIB)
/* The size of the largest packet, with its IP and UDP headers. */
#define CAPTURE_LARGEST_BYTES 4352

/* One packet, starting at its IP header. The engine writes every field. */
struct capture_record {
    uint64_t time_ns;         /* On the monotonic clock. */
    uint32_t size, kept_size; /* The packet's whole size, and how much of it `bytes` holds. */
    uint8_t bytes[];
};

/*
 * The cursors are free-running byte counts. A record is never split at the end of the ring: it
 * continues into the spare bytes that follow CAPTURE_RING_BYTES.
 */
struct capture_ring {
    /* The engine stores it with release order after a record. Pairs with the command's load. */
    alignas(CACHE_LINE) _Atomic uint64_t written;
    _Atomic uint64_t dropped_packets; /* The engine counts the packets that found the ring full. */
    /*
     * The command stores it with release order after it has written a record out. Pairs with the
     * engine's acquire load, which precedes the reuse of the space.
     */
    alignas(CACHE_LINE) _Atomic uint64_t read;
    alignas(CACHE_LINE) uint8_t bytes[CAPTURE_RING_BYTES + 2 * CAPTURE_LARGEST_BYTES];
};

static inline struct capture_record *capture_record_at(struct capture_ring *ring, uint64_t cursor)
{
    return (struct capture_record *)(ring->bytes + cursor % CAPTURE_RING_BYTES);
}

/* How far a record advances a cursor. */
static inline uint64_t capture_record_span(uint32_t kept_size)
{
    return align_up(sizeof(struct capture_record) + kept_size, alignof(struct capture_record));
}
