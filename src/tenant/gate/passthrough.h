/*
 * The gate's fast path: requests that need no splitting go to the device as they are. For a new
 * list the QP must hold nothing and the device must have room for one request. `*next` is advanced
 * past the requests that the device accepts, and the device's error goes to the program. See gate.h
 * for locking.
 */
#pragma once

#include "tenant/gate/batch.h"

/*
 * These post the program's own list, with no copy. Each returns false, having posted nothing, if
 * the list has to wait or be changed. Otherwise it stores the device's result in `*error`. An
 * untimed list may cost up to `max_cost`, and a timed list must suit the port's policy.
 */
bool passthrough_untimed(struct gate_qp *qp, struct ibv_send_wr **next, uint64_t max_cost,
                         int *error);
bool passthrough_timed(struct gate_qp *qp, struct ibv_send_wr **next, uint64_t now_ns, int *error);

/*
 * Posts the QP's oldest held list, after the batch's contents, if it is a short list of small
 * requests. Returns its cost, or zero if it stays held.
 */
uint64_t passthrough_held_list(struct gate_batch *batch);

/*
 * Posts copies of up to `max_count` requests, with the gate's wr_ids. Returns the device's error.
 */
int passthrough_copies(struct gate_qp *qp, struct ibv_send_wr **next, uint32_t max_count);
