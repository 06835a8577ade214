/* HDR */
#pragma once

#include "tenant/gate/request.h"

/* Puts a QP on the right list, or none, after any change to what it holds or has in flight. */
void schedule_update(struct gate_qp *qp);

/* Takes the QP's work in flight out of the windows: it is overdue, or will never complete. */
void schedule_mark_overdue(struct gate_qp *qp);

/* Whether a small request could go now, in no one's way and owing no turn; and that it has gone. */
bool schedule_allows_passthrough(const struct gate_qp *qp, enum direction direction,
                                 uint64_t now_ns);
void schedule_note_passthrough(struct gate_qp *qp, enum direction direction, uint64_t cost,
                               uint64_t now_ns);

/* Posts what the port's policy lets go, and returns when that may next change with no completion.
 */
uint64_t schedule_run(struct gate_port *port, uint64_t now_ns);
