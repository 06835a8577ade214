/*
 * Puts the faults of `fairverbs fault` in force for a tenant, and tells the tenant's contexts and
 * QPs about the faults. Only the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/verbs/context.h"

/* Takes a valid fault. Returns false for a break that found no QP. */
bool fault_injection_apply(struct port_tenant *tenant, const struct fault *fault);

/* Tells a context which verbs it must ask about, and how its port is. */
void fault_injection_publish(struct context *context);

/* Counts a call. Returns 0, or the negative errno that it is to fail with. */
int fault_injection_count_call(struct port_tenant *tenant, uint32_t verb);
