/*
 * Polling a gated extended CQ, which merges the gate's send completions with the provider's
 * entries. Any thread may poll: the CQ's `poll_lock` is held from ibv_start_poll() to
 * ibv_end_poll(), and the gate's `lock` nests inside it.
 */
#pragma once

#include "tenant/wrapper/cq.h"

void gated_cq_patch_extended(struct gated_cq *cq);
