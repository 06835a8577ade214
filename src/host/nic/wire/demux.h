/*
 * Decides whether a QP accepts a received packet, and queues the packet for the QP's next turn.
 * Only the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/link/link.h"
#include "host/nic/verbs/qp.h"

/* Whether the packet belongs to this QP, and the QP is ready to receive. */
bool demux_accepts(const struct qp *qp, struct link *link, const struct parsed_packet *parsed);

/* Queues a packet that demux_accepts() has accepted. Drops the packet if the inbox is full. */
void demux_enqueue(struct qp *qp, const struct parsed_packet *parsed);
