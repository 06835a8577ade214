/*
 * Polls the hidden CQ, matches each completion to its records, and queues those that the program
 * should see. See gate.h for gate_reap(), and for locking.
 */
#pragma once

#include "tenant/gate/request.h"

/*
 * Completes the requests that the device has refused as flushed. Each waits for the completions of
 * the requests before it, unless those are overdue.
 */
void reap_refused(struct gate_qp *qp, uint64_t now_ns);

/* Forgets all that the QP has in flight, and its completions that have not been polled. */
void reap_discard(struct gate_qp *qp, uint64_t now_ns);
