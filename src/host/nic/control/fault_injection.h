/*
 * Puts the faults of `fairverbs fault` in force for a tenant, and tells the tenant's contexts and
 * QPs about the faults. Only the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/verbs/context.h"

/* `fault` must be valid. Returns false if the fault is a `break` that matched no QP. */
bool fault_injection_apply(struct port_tenant *tenant, const struct fault *fault);

/* Writes to a context's page which verbs have injected faults, and whether the port is down. */
void fault_injection_publish(struct context *context);

/*
 * Counts a call of a verb. Returns 0, or the negative errno with which an injected fault fails the
 * call.
 */
int fault_injection_count_call(struct port_tenant *tenant, uint32_t verb);
