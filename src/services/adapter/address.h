/* Parses the addresses that users type. */
#pragma once

#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <stdbool.h>

#include "base/log.h"

union ip_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

struct address {
    union ip_address ip; /* With no host, IPv4's wildcard. */
    bool has_host, has_port;
};

/* Parses HOST, HOST:PORT, [IPV6]:PORT or :PORT. It may block on DNS. Returns 0 or -EINVAL. */
int address_parse(const char *text, struct address *address, struct reason *reason);

/* The RoCEv2 GID of an IP address. */
union ibv_gid address_to_gid(const union ip_address *ip);
