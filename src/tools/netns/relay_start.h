/* Starts `fairverbs-relay`, which connects a network namespace to a virtual network. */
#pragma once

#include "base/log.h"

#define RELAY_DEFAULT_INTERFACE "eth0"
/* The relay's first line of output is one of these, or else the cause of its failure. */
#define RELAY_READY "ready"
#define RELAY_TAKEN "it is attached to a network namespace already"

struct relay_target {
    const char *netns_path; /* With NULL, the relay creates a namespace. */
    const char *interface;
    const char *uplink; /* A router's name, or NULL for the endpoint that the environment names. */
};

/*
 * Starts a relay as the tenant that the environment names. Returns 0 once the interface is up,
 * -EEXIST if another relay serves the endpoint, or another negative errno with the cause.
 */
int relay_start(const struct relay_target *target, struct reason *reason);
