/*
 * Validates an injected fault, and decides which calls, requests or packets the fault affects. The
 * functions are pure.
 */
#pragma once

#include "abi/fault.h"

/* Checks every field of a fault that a client has sent. */
bool fault_is_valid(const struct fault *fault);

/* Whether the fault affects event number `count`. The answer depends only on the arguments. */
bool fault_triggers(const struct fault_trigger *trigger, uint64_t count);
