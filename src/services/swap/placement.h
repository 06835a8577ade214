/* Which servers hold each chunk; and the mender, which rebuilds copies and gives back the spare. */
#pragma once

#include "services/swap/store.h"

/* Under the lock, which it may drop. Gets grants until enough holders are up, or no more can be. */
void placement_fill(struct store *store, struct chunk *chunk);

/* Returns 0 or a negative errno. */
int placement_start_mender(struct store *store, struct reason *reason);
