/*
 * Describes the requester's current request as a RoCEv2 packet, for the wire and for captures. Only
 * the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/verbs/qp.h"

/* The caller adds the destination QP number, the PSN and any payload but an ATOMIC WRITE's. */
struct packet request_packet_describe(const struct qp *qp, bool starts, bool ends);

/* These functions are for UD. The last needs the datagram's payload to have been gathered. */
uint32_t request_packet_qkey(const struct qp *qp);
struct ip_fields request_packet_ip_fields(const struct qp *qp);
struct packet request_packet_describe_datagram(const struct qp *qp);
