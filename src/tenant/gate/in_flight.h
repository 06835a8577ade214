/* HDR */
#pragma once

#include "tenant/gate/request.h"

/* `record` is the QP's next, and is filled in but for its time. */
void in_flight_add(struct gate_qp *qp, struct gate_record *record, uint64_t now_ns);

/* Takes off every record before `end`, and times them as a group if there is a `success`. */
void in_flight_retire(struct gate_qp *qp, uint32_t end, const struct gate_completion *success,
                      uint64_t now_ns);

/* An overdue QP's work counts against no window, and not against its CQ's room. */
void in_flight_set_overdue(struct gate_qp *qp, bool is_overdue);
