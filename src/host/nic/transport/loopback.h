/* The path between two QPs of one engine: a request's bytes go from memory to memory in one copy.
 */
#pragma once

#include "host/nic/verbs/qp.h"

/* The QP that this one is connected to, if that is connected back; otherwise NULL. */
struct qp *loopback_find_peer(struct qp *qp);

/*
 * Moves up to `*size` bytes of the requester's current request, from its current offset, and leaves
 * in `*size` how many it moved. `peer` may be NULL.
 */
enum verdict loopback_transfer(struct qp *qp, struct qp *peer, uint32_t *size);

/* Whether both are in one network, and their ports are up. */
bool loopback_is_reachable(const struct qp *qp, const struct qp *peer);
