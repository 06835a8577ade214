/*
 * The frames with which a virtual network itself answers an endpoint: ARP and neighbour discovery
 * from the table, and the ICMP of a router. These are pure functions, which take untrusted bytes.
 * Each writer returns the size of the Ethernet frame that it has written.
 */
#pragma once

#include "inet/ip_packet.h"

/* The most that a writer adds to the size of the packet that it answers, or writes without one. */
#define REPLY_OVERHEAD_BYTES 96

/* `asker` wants the MAC address of `target`. */
struct neighbour_query {
    union ibv_gid asker, target;
};

/* Returns whether an Ethernet frame is an ARP request or a neighbour solicitation. */
bool replies_read_neighbour_query(struct neighbour_query *query, const uint8_t *frame,
                                  uint32_t size);
uint32_t replies_write_neighbour(const struct neighbour_query *query, uint8_t *frame);

/* Answers an echo request that is not a fragment. `bytes` start at the request's IP header. */
uint32_t replies_write_echo(const struct ip_packet *request, const uint8_t *bytes, uint8_t *frame);

enum icmp_error {
    ICMP_ERROR_UNREACHABLE,
    ICMP_ERROR_TIME_EXCEEDED,
};

/* Reports an error from `router`, and quotes at most IP_MAX_HEADERS_BYTES of the packet. */
uint32_t replies_write_error(enum icmp_error error, const union ibv_gid *router,
                             const struct ip_packet *packet, const uint8_t *bytes, uint8_t *frame);
