/*
 * The mode `preempt`: giving up turns of the device, and pausing QPs inside it. See gate.h for
 * locking.
 */
#pragma once

#include "tenant/gate/batch.h"

/* Call before a batch's first chunk. Pauses the batch's QP if too many QPs would otherwise run. */
void turns_begin(struct gate_batch *batch);

/*
 * turns_charge() adds the turns that a chunk of this cost must give up to the port's debt.
 * turns_pay() adds a zero-length WAIT to the batch for each turn owed, as far as there is room.
 */
void turns_charge(struct gate_port *port, uint32_t cost);
void turns_pay(struct gate_batch *batch);

/* Resumes every paused QP, because the QP that they wait for may have stalled or failed. */
void turns_release_all(struct gate_port *port);
/* Collects the completions of tickets. */
void turns_reap(struct gate_port *port);
