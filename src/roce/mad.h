/*
 * The connection manager's messages as management datagrams (IBTA volume 1, chapter 12). Requests
 * name their ends by IP address and port (annex 11).
 */
#pragma once

#include "roce/cm.h"
#include "roce/packet.h"

/* The message must have a type. What its datagram has no field for is left out. */
void mad_write(const struct cm_message *message, uint8_t bytes[MANAGEMENT_BYTES]);

/*
 * Takes any bytes, and returns false unless they are a message that we know. What the datagram has
 * no field for is zero, and so is the service id of a request that does not go by IP addresses.
 */
bool mad_read(struct cm_message *message, const uint8_t bytes[MANAGEMENT_BYTES]);
