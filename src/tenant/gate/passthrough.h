/*
 * Requests that need not wait go to the device at once, and its refusal is the program's answer.
 * The QP holds nothing, and has room for one. `*next` moves past those that the device took.
 */
#pragma once

#include "tenant/gate/batch.h"

/*
 * Posts the program's own list, which costs one look at each request. Returns false, having done
 * nothing, if the list needs any change or any wait. Otherwise sets `*error` to the device's.
 */
bool passthrough_list(struct gate_qp *qp, struct ibv_send_wr **next, uint64_t now_ns, int *error);

/* The same for a held list, after what is in the batch. Returns its cost, or zero if it stays. */
uint64_t passthrough_held_list(struct gate_batch *batch);

/* Posts copies of up to `most` requests, under our own ids. Returns the device's error. */
int passthrough_copies(struct gate_qp *qp, struct ibv_send_wr **next, uint32_t max_count);
