/*
 * Decides which servers hold each chunk. A chunk is granted when it is first written, by the
 * servers with the most room. The repair thread visits the chunks marked `needs_repair` ten times a
 * second: it rebuilds missing copies, and frees grants that are empty or surplus.
 */
#pragma once

#include "services/swap/store/store.h"

/*
 * Obtains grants until the chunk has enough reachable holders, or no other server will grant it.
 * The caller holds the store's lock, which this may drop.
 */
void placement_fill(struct store *store, struct chunk *chunk);

/*
 * Starts the repair thread, which first replays the journal. Returns 0 or a negative errno.
 */
int placement_start_repair(struct store *store, struct reason *reason);
