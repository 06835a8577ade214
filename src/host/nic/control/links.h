/* Which link each port has, and what follows from that for the port. Not for the engine's thread.
 */
#pragma once

#include "host/nic/verbs/directory.h"

/* Gives a port that has an address its link and its MTU. Returns 0 or a negative errno. */
int links_attach(struct port *port, const struct peer_list *allowed, struct reason *reason);

/* Describes the port's device, whose MTU first catches up with its interface's. */
void links_describe_device(struct port *port, struct device_description *device);

/* By port. One that has no link gets only its MTU. */
void links_report(struct nic *nic, struct link_status reports[LIMIT_DEVICES]);
