/* The invariant CRC, which covers a packet and those fields of its IP and UDP headers that no
 * router changes. Sizes are a whole packet's, whose last four bytes are the ICRC. */
#pragma once

#include "roce/ip.h"

void icrc_write(const struct ip_fields *fields, uint8_t *packet, uint32_t size);

/*
 * Takes bytes that packet_read() has accepted. A UDP socket shows neither IPv4's identification nor
 * its don't-fragment flag, so the ICRC passes if it is right for some value of those 17 bits. A
 * damaged IPv4 packet thus passes once in 2^15 times, and an IPv6 one once in 2^32.
 */
bool icrc_is_good(const struct ip_fields *fields, const uint8_t *packet, uint32_t size);
