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
 * Call this after delivering a datagram. If the QP has more to send, it prefetches the next few
 * WQEs, and the receiver's next CQEs and the starts of its next buffers.
 */
void lookahead_datagram(const struct qp *qp, const struct qp *receiver);

/*
 * A datagram is too short for the CPU's own prefetcher to help. So while `size` bytes of a datagram
 * are gathered, the next datagram's payload is prefetched. Returns the likely address of that
 * payload, only for prefetching, or NULL if nothing is worth prefetching.
 */
const uint8_t *lookahead_next_source(const struct qp *qp, uint32_t size);
