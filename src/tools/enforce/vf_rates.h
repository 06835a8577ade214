/* Gives a virtual function the minimum and maximum rates of its account. */
#pragma once

#include "abi/terms.h"
#include "params/virtual_function.h"

/*
 * Prints the equivalent iproute2 command, and sends its request unless `is_dry_run`. A rate that
 * the account does not have is removed. Returns 0, or a negative errno with the cause.
 */
int vf_rates_apply(const struct virtual_function *function, const struct terms *terms,
                   bool is_dry_run, struct reason *reason);
