/*
 * Destroying address handles. Providers copy an address handle at post time, so a program may
 * destroy a handle that a held request still names. The wrapper then reports success, and destroys
 * the handle once the request has been posted.
 *
 * The handles that wait are under the context's `control`.
 */
#pragma once

#include "tenant/wrapper/context.h"

int gated_destroy_ah(struct ibv_ah *ah);

/*
 * Destroys every waiting handle that no held request names any more. Call this after destroying a
 * QP, so that no such handle keeps the program from freeing its PD. Hold `context->control`.
 */
void gated_destroy_waiting_ahs(struct gated_context *context);
