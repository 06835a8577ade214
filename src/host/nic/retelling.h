/*
 * Traffic within one host is never cut into packets. For a capture, it is retold as the packets
 * that a wire would have carried. Each call is about the requester's current request, and `peer`
 * may be NULL.
 */
#pragma once

#include "host/nic/qp.h"

/* Call as a request on RC or UC begins. It is retold whole or not at all. */
void retelling_begin(struct qp *qp, const struct qp *peer);

/* The next `size` bytes have moved, in either direction. A message of none calls once. */
void retelling_add(struct qp *qp, const struct qp *peer, const uint8_t *data, uint32_t size);

/* An atomic has got its result. */
void retelling_add_atomic(struct qp *qp, const struct qp *peer);

/* The verdict of a step. A request that was refused shows with its headers only. */
void retelling_add_verdict(struct qp *qp, const struct qp *peer, enum verdict verdict);

/* The gathered datagram has set out. */
void retelling_add_datagram(const struct qp *qp, const struct qp *peer);
