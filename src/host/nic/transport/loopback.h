/*
 * Loopback: transfers between two connected QPs of this host. There are no packets. The requester
 * calls the peer's responder directly, and mapped bytes move in one copy. Only the engine's thread
 * calls these functions.
 */
#pragma once

#include "host/nic/verbs/qp.h"

/*
 * Returns the QP of this host that `qp` is connected to, if that QP is reachable and is connected
 * back. Otherwise returns NULL. The result is cached for one epoch.
 */
struct qp *loopback_find_peer(struct qp *qp);

/*
 * Moves up to `*size` bytes of the requester's current request, from its current offset, and leaves
 * in `*size` how many it moved. `peer` may be NULL.
 */
enum verdict loopback_transfer(struct qp *qp, struct qp *peer, uint32_t *size);

/* Whether the path of `qp` leads into the peer's network, and neither QP's port is down. */
bool loopback_is_reachable(const struct qp *qp, const struct qp *peer);
