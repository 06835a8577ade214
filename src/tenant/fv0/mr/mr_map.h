/*
 * Which regions the engine gets to map, and when. Every region works without that, so this is only
 * a speed-up, and any doubt or failure leaves a region as it was. Hold process_lock().
 */
#pragma once

#include "tenant/fv0/mr/mr.h"
#include "tenant/memory/scan.h"

/* Why the engine cannot map a region, or UNMAPPED_NOT_BUSY if nothing is known to prevent it. */
enum unmapped_cause mr_map_obstacle(const struct soft_context *context,
                                    const struct register_mr_request *asked,
                                    const struct memory_scan *scan);

/* For a region that has just been registered. */
void mr_map_add(struct soft_mr *mr, const struct memory_scan *scan);

/* For a region that the engine has reported as busy. */
void mr_map_try(struct soft_mr *mr);

/* The daemon has already forgotten the region, or its pages. */
void mr_map_remove(struct soft_mr *mr);
void mr_map_close_context(struct soft_context *context);

/* Moves back, where that is safe, the moved pages that overlap the range. */
void mr_map_move_back(uint64_t start, uint64_t end);

/* The program is about to have more than one thread. */
void mr_map_before_second_thread(void);

/* A child needs its own copy of every moved page, from before it first runs. */
void mr_map_before_fork(void);
void mr_map_after_fork_in_parent(void);
