/*
 * Bound tenants. Every process that connects from a bound cgroup joins that cgroup's tenant,
 * whatever tenant and account the process asks for. The tenant starts with the first such process.
 * The binding then counts as a member, so the tenant's counters and overrides last between a job's
 * steps, and end with the binding.
 *
 * Only the main thread adds, changes and ends bindings. The registry's lock protects them.
 */
#pragma once

#include "host/policy/policy.h"

/*
 * Makes the binding of that file name agree with `file`, or with NULL ends the binding. Takes the
 * policy's locks. Returns 0, or a negative errno with the cause.
 */
int bindings_update(struct policy *policy, const char *file_name, const struct binding_file *file,
                    struct reason *reason);

/* Forgets every binding without ending it. Call this once no session is left. */
void bindings_free(struct registry *registry);

/*
 * Returns the binding of the innermost bound cgroup, or NULL. `cgroups` is the contents of
 * /proc/PID/cgroup. The caller holds the registry's lock.
 */
struct tenant_binding *bindings_match(const struct registry *registry, const char *cgroups);

/* Starts the tenant of the caller's binding, if any. Takes the lock. Returns 0 or -ENOMEM. */
int bindings_start_tenant(struct registry *registry, const struct caller *caller);
