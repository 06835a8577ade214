/*
 * Describes the requester's current request as a RoCEv2 packet, for the wire and for captures. Only
 * the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/verbs/qp.h"

/* The caller adds the destination QP number, the PSN and any payload but an ATOMIC WRITE's. */
struct packet request_packet_describe(const struct qp *qp, bool starts, bool ends);

/* These two functions are for UD. The datagram's payload must have been gathered. */
struct ip_fields request_packet_ip_fields(const struct qp *qp);
struct packet request_packet_describe_datagram(const struct qp *qp);
