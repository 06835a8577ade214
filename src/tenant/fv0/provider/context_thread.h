/* HDR */
#pragma once

#include "tenant/fv0/core/context.h"

/* Hold process_lock(). Returns 0 or a negative errno. */
int context_thread_start(struct soft_context *context);

/* Stops the map thread too. Do not hold process_lock(), which either thread may need. */
void context_thread_stop(struct soft_context *context);
