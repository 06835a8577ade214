/* The steps that every change of policy shares. policy.h describes a change. */
#pragma once

#include "host/policy/policy.h"

/* Takes the policy's lock and the registry's, and drops the overrides of runs that have ended. */
void change_begin(struct policy *policy);

/*
 * Stores the overrides. Drops the registry's lock during the write, so that tenants can join and
 * leave meanwhile. Returns 0, or a negative errno with the cause.
 */
int change_write_state(struct policy *policy, struct reason *reason);

/* Releases both locks, and returns `error`. */
int change_end(struct policy *policy, int error);
