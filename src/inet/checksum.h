/* The Internet checksum (RFC 1071). Sums are in network order. These are pure functions. */
#pragma once

#include "inet/ip_packet.h"

/* Adds bytes to a running sum. Only the last bytes of a sum may have an odd size. */
uint64_t checksum_add(uint64_t sum, const uint8_t *bytes, uint32_t size);

/* Reduces a running sum to 16 bits. A checksum field holds the complement of the result. */
uint16_t checksum_fold(uint64_t sum);

/* Returns the sum of the pseudo-header of a transport header and payload of `size` bytes. */
uint64_t checksum_pseudo_header(const struct ip_packet *packet, uint32_t size);

/* Computes the checksum of `size` bytes, on top of `sum`, into the field at `field_offset`. */
void checksum_write(uint64_t sum, uint8_t *bytes, uint32_t size, uint32_t field_offset);
