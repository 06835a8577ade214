/*
 * The transports of QPs that can reach other hosts. In each turn, a QP handles the packets that it
 * has received, runs its requester, and then sends everything in one system call.
 *
 * Only the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/verbs/qp.h"

/* The first table is for RC and UC. */
extern const struct transport_ops wire_transport_connected, wire_transport_ud;

/* Call this after a QP has been modified, with the mask of the attributes that changed. */
void wire_transport_modify(struct qp *qp, uint32_t mask);
