/*
 * The invariant CRC (ICRC), which covers a packet and the fields of its IP and UDP headers that no
 * router changes. `size` is that of the whole packet, whose last four bytes are the ICRC. Any
 * thread may call these functions.
 */
#pragma once

#include "roce/ip.h"

void icrc_write(const struct ip_fields *fields, uint8_t *packet, uint32_t size);

/*
 * Checks a packet that packet_read() has accepted. A UDP socket reveals neither IPv4's
 * identification nor its don't-fragment flag, so the ICRC passes if it is right for some value of
 * those 17 bits. A damaged packet therefore passes once in 2^15 times over IPv4, and once in 2^32
 * over IPv6.
 */
bool icrc_is_good(const struct ip_fields *fields, const uint8_t *packet, uint32_t size);
