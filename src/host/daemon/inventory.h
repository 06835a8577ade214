/*
 * Lists the objects that a caller may see on a software device; see abi/inventory.h. A session's
 * thread calls the function, which takes the locks that it needs.
 */
#pragma once

#include "host/daemon/parts.h"

/*
 * Answers REQUEST_LIST_OBJECTS. Fills in `reply->inventory`, and stores in `reply->number` how many
 * rows it has filled. `rows` must be zeroed. Returns 0 or a negative errno.
 */
int inventory_list(struct daemon *daemon, const struct caller *caller,
                   const struct request *request, struct reply *reply,
                   struct inventory_row rows[INVENTORY_MAX_ROWS]);
