/*
 * With thousands of QPs taking turns, each has left the caches by the time that its turn comes. So
 * one's turn asks for the memory of the next few, in the order in which they lead to each other.
 */
#pragma once

#include "host/nic/qp.h"

/* Call as the QP's turn begins. It changes nothing. */
void lookahead_run(const struct qp *qp);
