/*
 * Decides what becomes of a frame that an interface sends: checks the source address, finds the
 * path, applies the rules, and answers what the network answers itself. Only the engine's thread
 * calls this.
 */
#pragma once

#include "host/nic/ip/interface.h"

/*
 * Starts the interface's `transmission` with a frame in the transmit ring. Returns whether the
 * packet is to be sent. Any other frame has been answered or dropped.
 */
bool ip_admit(struct ip_interface *interface, const struct ip_slot *slot, const uint8_t *frame);
