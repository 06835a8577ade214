/*
 * Reads packets from a link's sockets, and passes each packet to its QP, to rdma_cm or to
 * TIME-WAIT. Only the engine's thread calls this.
 */
#pragma once

#include "host/nic/link/link.h"
#include "host/nic/verbs/directory.h"

/* Takes one batch of packets from each socket. Returns whether any packet had arrived. */
bool receive_poll(struct nic *nic, struct link *link);
