/*
 * Decides which regions get the mapped path, and when. Every region works without that path, so any
 * doubt or failure just leaves a region as it was. memory/pages.c explains how pages are moved.
 *
 * - At registration, a region is mapped if it is shared memory that the daemon may map, or a large
 *   untouched buffer pool, or if the program has one thread. Without privilege, pages can be moved
 *   only while the program has one thread, so that chance may not come again.
 * - Any other region starts on a slower path. Once the engine has copied enough of it to repay a
 *   move, the engine reports it as busy, and the map thread calls mr_map_try().
 * - An on-demand region is mapped only once it is busy, or has been prefetched whole. When the
 *   program changes the memory map under such a region, the engine stops using its mapping, and
 *   the region must prove busy again.
 * - Moved pages go back when their last region is deregistered, before a fork, and before a call
 *   that would behave differently on shared memory.
 *
 * The program's threads and the map thread call these functions, always under process_lock().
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

/* The same for an on-demand region. It only finds out whether posting can read the region. */
void mr_map_add_on_demand(struct soft_mr *mr);

/* Maps a region now, if that is possible, whatever it costs. */
void mr_map_try(struct soft_mr *mr);

/* Like mr_map_try(), unless too much time has lately gone into moves that did not pay. */
void mr_map_if_affordable(struct soft_mr *mr);

/* Call once the daemon has dropped the region or its old pages. */
void mr_map_remove(struct soft_mr *mr);
void mr_map_close_context(struct soft_context *context);

/* Moves back, where that is safe, the moved pages that overlap the range. */
void mr_map_move_back(uint64_t start, uint64_t end);

/*
 * Moves back all but the largest few moves, while their pages can still rejoin the neighbouring
 * mappings.
 */
void mr_map_before_second_thread(void);

/*
 * A child must not share moved pages with its parent. So they are moved back before a fork, and a
 * parent with one thread moves them again afterwards.
 */
void mr_map_before_fork(void);
void mr_map_after_fork_in_parent(void);
