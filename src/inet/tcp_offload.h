/*
 * TCP segmentation and receive offloads (TSO and GRO). An endpoint's kernel sends and receives up
 * to 64 KiB in one system call, while the tunnel carries ordinary segments. These are pure
 * functions. A pointer to a packet's bytes points to its IP header.
 */
#pragma once

#include "inet/ip_packet.h"

/* One segment of a large TCP packet, as a range of that packet's payload. */
struct tcp_segment {
    uint32_t index, offset, size;
};

/*
 * `bytes` hold a copy of the headers of `whole`, followed by the segment's payload. Turns those
 * bytes into a packet of their own. Without `has_checksum`, the TCP checksum is left wrong.
 */
void tcp_offload_finish_segment(const struct ip_packet *whole, const struct tcp_segment *segment,
                                bool has_checksum, uint8_t *bytes);

/* Consecutive segments of one connection, which are being joined into one packet. */
struct tcp_merge {
    struct ip_packet packet; /* `size` includes every segment so far. */
    uint32_t segment_size, count;
    bool is_complete; /* No further segment can follow. */
    uint8_t headers[IP_MAX_HEADERS_BYTES];
};

/* Starts with a first segment. Returns false unless the packet is TCP, and no fragment. */
bool tcp_merge_start(struct tcp_merge *merge, const uint8_t *bytes, uint32_t size);

/*
 * Returns whether the packet continues the merge. If so, its payload starts at the merge's
 * `packet.payload_offset`. The checksum is not verified.
 */
bool tcp_merge_add(struct tcp_merge *merge, const uint8_t *bytes, uint32_t size);

/*
 * Completes `headers`. The TCP checksum is made partial, so the kernel trusts the packet, and
 * computes the checksum if it forwards the packet.
 */
void tcp_merge_finish(struct tcp_merge *merge);
