/*
 * The rules in the host's own namespace that keep users and containers from sending the kernel
 * datapath's VXLAN packets. The rules stay when the helper exits. Each function that returns an int
 * returns 0, or a negative errno with the cause.
 */
#pragma once

#include "base/log.h"
#include "tools/common/json_fields.h"

/* The VXLAN devices send from these ports, which only a privileged process can bind. */
#define FIREWALL_FIRST_SOURCE_PORT 512
#define FIREWALL_LAST_SOURCE_PORT 1023

/* Zeroed memory is a firewall that has installed nothing. */
struct firewall {
    json_t *underlay; /* The part of the plan that the rules were made from. */
    char *listing;    /* How nft listed the rules when they were new. */
};

/* Installs the rules for a plan's "underlay", unless they are installed. NULL removes the rules. */
int firewall_apply(struct firewall *firewall, json_t *underlay, struct reason *reason);

/* Installs the rules again if somebody has changed or removed them. */
int firewall_check(struct firewall *firewall, struct reason *reason);

/* Frees the memory, and leaves the rules in force. */
void firewall_forget(struct firewall *firewall);
