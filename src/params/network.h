/*
 * Parses, formats and converts IP addresses, UDP addresses and lists of subnets. The module has no
 * state.
 */
#pragma once

#include <stdbool.h>

#include "abi/network.h"
#include "base/log.h"

union socket_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

/* Returns the size of the socket address. */
socklen_t udp_address_to_socket(const struct udp_address *address, union socket_address *to);

/* Returns all zeros for NULL, and for a family other than IPv4 and IPv6. */
struct udp_address udp_address_from_socket(const struct sockaddr *from);

/* Short enough to return by value, for use as a printf argument. */
struct ip_text {
    char text[INET6_ADDRSTRLEN];
};

struct ip_text ip_format(const union ibv_gid *ip);

/* Returns the address's length in bits, or zero if the text is not an address. */
uint32_t ip_parse(const char *text, union ibv_gid *ip);

/* Parses ADDRESS or ADDRESS/BITS. */
bool subnet_parse(const char *given, struct subnet *subnet);
bool subnet_contains(const struct subnet *subnet, const union ibv_gid *ip);

static inline bool subnet_equals(const struct subnet *a, const struct subnet *b)
{
    return gid_equals(&a->ip, &b->ip) && a->prefix_bits == b->prefix_bits;
}

/* Returns the prefix's length as it is written: up to 32 for IPv4. */
static inline uint8_t subnet_prefix_length(const struct subnet *subnet)
{
    return subnet->prefix_bits - (gid_is_ipv4(&subnet->ip) ? 8 * GID_IPV4_OFFSET : 0);
}

/* Returns false if the subnet has no broadcast address: in IPv6, and with /31 or /32 (RFC 3021). */
bool subnet_find_broadcast(const struct subnet *subnet, union ibv_gid *broadcast);

struct subnet_text {
    char text[INET6_ADDRSTRLEN + sizeof("/128")];
};

struct subnet_text subnet_format(const struct subnet *subnet);

/* These three parse a user's text, and return 0 or -EINVAL with the form that was expected. */
int udp_address_parse(const char *text, struct udp_address *address, struct reason *reason);
/* The text must have a port, and may have the wildcard address. */
int listening_address_parse(const char *text, struct udp_address *address, struct reason *reason);
int peer_list_add(struct peer_list *list, const char *text, struct reason *reason);

bool peer_list_allows(const struct peer_list *list, const union ibv_gid *ip);
