/*
 * Encodes the connection manager's messages as management datagrams (IBTA volume 1, chapter 12).
 * Requests name their ends by IP address and port, as annex 11 specifies. Pure functions.
 */
#pragma once

#include "roce/cm.h"
#include "roce/packet.h"

/* The message must have a type. Members that this type's datagram has no field for are ignored. */
void mad_write(const struct cm_message *message, uint8_t bytes[MANAGEMENT_BYTES]);

/*
 * Parses untrusted bytes, and returns false unless they are a known message. Members that the
 * datagram has no field for are zero. So is the service ID of a request that does not use IP
 * addressing.
 */
bool mad_read(struct cm_message *message, const uint8_t bytes[MANAGEMENT_BYTES]);
