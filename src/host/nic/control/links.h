/*
 * Gives ports their links, and reports the links' MTUs and counters. The daemon's main thread
 * attaches and closes links while the engine is not running. Any thread but the engine's may call
 * the other functions, which use engine_call() for the state that the engine owns.
 */
#pragma once

#include "host/nic/verbs/directory.h"

/*
 * If the port has an address, opens or shares a link for the port and sets its MTU. Returns 0 or a
 * negative errno.
 */
int links_attach(struct port *port, const struct peer_list *allowed, struct reason *reason);

/* The engine must have stopped. */
void links_close(struct nic *nic);

/* Updates the port's MTU from its network interface, and then copies the device's description. */
void links_describe_device(struct port *port, struct device_description *device);

/* Fills in one report for each port. The report of a port with no link has no counters. */
void links_report(const struct nic *nic, struct link_status reports[LIMIT_DEVICES]);
