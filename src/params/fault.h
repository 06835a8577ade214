/* Validates an injected fault, and decides which calls or requests the fault affects. */
#pragma once

#include "abi/fault.h"

/* For the daemon, which trusts no field. */
bool fault_is_valid(const struct fault *fault);

/* Whether the `count`th occasion is struck. The same trigger always strikes the same ones. */
bool fault_strikes(const struct fault_trigger *trigger, uint64_t count);
