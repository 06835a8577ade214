/*
 * The large bounce buffer, which a context adds only when the context needs it; see abi/pages.h.
 * Any thread may call these functions, while it holds process_lock().
 */
#pragma once

#include "tenant/fv0/core/context.h"

/* Adds the large buffer, unless the context has it already. Returns 0 or a negative errno. */
int bounce_add_large(struct soft_context *context);

/* Unmaps the large buffer, if there is one, without telling the daemon. */
void bounce_drop_large(struct soft_context *context);
