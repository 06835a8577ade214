/*
 * Each port has an nftables table of the netdev family in the switch's namespace. The table checks
 * the source address, applies the rules, counts the routers' hops, and forwards each packet
 * straight to the next device, so the switch's IP stack never sees a packet.
 *
 * The decisions are those of host/nic/ip/filter.c. Flows are kept in sets of the port's own table,
 * and not by the kernel's connection tracking, so no tenant can displace the flows of another, and
 * equal addresses of two networks never meet.
 */
#pragma once

#include "tools/datapath/port.h"
#include "tools/datapath/script.h"

struct mac_text {
    char text[sizeof("00:00:00:00:00:00")];
};

struct mac_text filter_format_mac(const uint8_t bytes[6]);

/* Returns the MAC address that an endpoint with that IP address has. */
struct mac_text filter_mac_of(const char *address);

/*
 * Replaces the port's rules in one transaction, and keeps its flows. Returns 0, or a negative errno
 * with the cause.
 */
int filter_install(const struct port *port, const json_t *endpoint, struct reason *reason);

void filter_remove(const struct port *port);
