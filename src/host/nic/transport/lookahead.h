/*
 * With thousands of QPs taking turns, each has left the caches by the time that its turn comes. So
 * one's turn asks for the memory of the next few, in the order in which they lead to each other.
 */
#pragma once

#include "host/nic/verbs/qp.h"

/* Call as the QP's turn begins. It changes nothing. */
void lookahead_run(const struct qp *qp);

/*
 * A datagram is too short for the CPU to learn that it is a stream. So as a large one is delivered,
 * this asks for the next one's bytes, and for the buffer after the one that it has taken.
 */
void lookahead_datagram(const struct qp *qp, const struct qp *receiver);
