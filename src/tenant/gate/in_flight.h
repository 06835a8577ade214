/*
 * Accounts for the work that has been submitted to the device and is not known to be complete, for
 * each QP, CQ and run queue. See gate.h for locking.
 */
#pragma once

#include "tenant/gate/request.h"

/* Counts `record`, which is the QP's next and is filled in except for its time. */
void in_flight_add(struct gate_qp *qp, struct gate_record *record, uint64_t now_ns);

/*
 * Retires every record before the device index `end`. If `success` is not NULL, reports their delay
 * as one group.
 */
void in_flight_retire(struct gate_qp *qp, uint32_t end, const struct gate_completion *success,
                      uint64_t now_ns);

/* An overdue QP's work counts neither against a window nor against the hidden CQ's extra room. */
void in_flight_set_overdue(struct gate_qp *qp, bool is_overdue);

/* Counts the QP's work against `port` in place of the QP's own port. */
void in_flight_move(struct gate_qp *qp, struct gate_port *port);
