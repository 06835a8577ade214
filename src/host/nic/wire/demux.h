/*
 * Decides whether a QP accepts a received packet, and queues the packet for the QP's next turn.
 * Only the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/link/link.h"
#include "host/nic/verbs/qp.h"

/* Whether the packet is for this QP, and the QP ready for it. */
bool demux_accepts(const struct qp *qp, struct link *link, const struct parsed_packet *parsed);

/* Queues such a packet for the QP's next turn, or drops it. */
void demux_enqueue(struct qp *qp, const struct parsed_packet *parsed);
