/*
 * The job of an IP interface. A turn takes frames from the transmit ring, cuts large TCP packets
 * into segments, and sends the packets one at a time. The turn also tells the relay about frames
 * that have arrived. Only the engine's thread calls these functions, apart from ip_transmit_init().
 */
#pragma once

#include "host/nic/ip/interface.h"

void ip_transmit_init(struct ip_interface *interface, struct port_tenant *tenant);

/* Takes the interface's job out of every queue. */
void ip_transmit_stop(struct ip_interface *interface);
