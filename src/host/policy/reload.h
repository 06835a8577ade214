/* Reloading the configuration file. The main thread does that, on SIGHUP. */
#pragma once

#include "host/policy/policy.h"

/*
 * Reads the file again, and applies its accounts, traffic classes and isolation modes. Returns 0,
 * or a negative errno with the cause, and then changes nothing.
 */
int reload_policy(struct policy *policy, struct reason *reason);
