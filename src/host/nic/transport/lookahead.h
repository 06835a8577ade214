/*
 * Prefetching. With thousands of QPs taking turns, a QP has left the caches by the time of its next
 * turn. So each turn prefetches for the next four QPs in its run queue, one level of pointers for
 * each: the fourth QP's state, the third's send WQEs and peer, the second's receive WQEs, and the
 * first's payload. Only the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/verbs/qp.h"

/* Call this when the QP's turn begins. It changes no state. */
void lookahead_run(const struct qp *qp);

/*
 * A datagram is too short for the CPU's own prefetcher to help. So when a large datagram is
 * delivered, this prefetches the next datagram's payload and the receiver's next buffer.
 */
void lookahead_datagram(const struct qp *qp, const struct qp *receiver);
