/* Decides which held request goes to the device next, and when. See gate.h for locking. */
#pragma once

#include "tenant/gate/request.h"

/*
 * Updates the QP's place in its port's lists. Call after any change to its held or in-flight work.
 */
void schedule_update(struct gate_qp *qp);

/* Takes the QP out of its port's lists and counts, until the next schedule_update(). */
void schedule_remove(struct gate_qp *qp);

/* Stops counting the QP's work against the windows, because it is late or will never complete. */
void schedule_mark_overdue(struct gate_qp *qp);

/*
 * The first function says whether small requests may be submitted now, without overtaking a waiting
 * QP or owing a turn. The second accounts for them once they have been.
 */
bool schedule_allows_passthrough(const struct gate_qp *qp, enum direction direction,
                                 uint64_t now_ns);
void schedule_note_passthrough(struct gate_qp *qp, enum direction direction, uint64_t cost,
                               uint64_t now_ns);

/*
 * Submits what the port's policy allows. Returns the next time at which more may be allowed without
 * a completion, or NEVER.
 */
uint64_t schedule_run(struct gate_port *port, uint64_t now_ns);
