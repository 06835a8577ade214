/*
 * Traffic within one host is never cut into packets. For a capture, these functions build the
 * packets that a wire would have carried. Each call concerns the requester's current request, and
 * `peer` may be NULL. Only the engine's thread calls them.
 */
#pragma once

#include "host/nic/verbs/qp.h"

/* Call this when a connected QP's request begins. A request is captured whole or not at all. */
void loopback_capture_begin(struct qp *qp, const struct qp *peer);

/*
 * Records that the next `size` bytes have moved, in either direction. For an empty message, call
 * this once with a `size` of zero.
 */
void loopback_capture_add(struct qp *qp, const struct qp *peer, const uint8_t *data, uint32_t size);

/* Records an atomic, an ATOMIC WRITE or a FLUSH that has been executed, and its response. */
void loopback_capture_add_exchange(struct qp *qp, const struct qp *peer);

/* Records the verdict of a step. A refused request is captured with its headers only. */
void loopback_capture_add_verdict(struct qp *qp, const struct qp *peer, enum verdict verdict);

/* Records that the gathered datagram has been sent. */
void loopback_capture_add_datagram(const struct qp *qp, const struct qp *peer);
