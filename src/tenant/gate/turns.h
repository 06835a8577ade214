/* HDR */
#pragma once

#include "tenant/gate/batch.h"

/* Call before the first piece. Pauses the batch's QP, if too many would run otherwise. */
void turns_begin(struct gate_batch *batch);

/* Works out the turns that a piece of this cost must give up, and gives up as many as fit. */
void turns_charge(struct gate_port *port, uint32_t cost);
void turns_pay(struct gate_batch *batch);

/* Lets every paused QP run, because one that they may be waiting for has stalled or failed. */
void turns_release_all(struct gate_port *port);
void turns_reap(struct gate_port *port);
