/* The ring through which the engine hands packets to `fairverbs capture`. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "base/util.h"

#define CAPTURE_RING_BYTES (32 * MIB)
/* Room for any packet with its IP and UDP headers. */
#define CAPTURE_LARGEST_BYTES 4352

/* One packet, from its IP header on. */
struct capture_record {
    uint64_t time_ns;
    uint32_t size, kept_size;
    uint8_t bytes[];
};

/* Cursors count bytes from the start of the capture. A record never wraps: it runs past the end. */
struct capture_ring {
    alignas(CACHE_LINE) _Atomic uint64_t written;
    _Atomic uint64_t dropped_packets; /* They found the ring full. */
    alignas(CACHE_LINE) _Atomic uint64_t read;
    alignas(CACHE_LINE) uint8_t bytes[CAPTURE_RING_BYTES + 2 * CAPTURE_LARGEST_BYTES];
};

static inline struct capture_record *capture_record_at(struct capture_ring *ring, uint64_t cursor)
{
    return (struct capture_record *)(ring->bytes + cursor % CAPTURE_RING_BYTES);
}

static inline uint64_t capture_record_span(uint32_t kept_size)
{
    return align_up(sizeof(struct capture_record) + kept_size, alignof(struct capture_record));
}
