/*
 * Tells an operator when terms for an account would miss the processes that they are meant for. A
 * session's thread calls this function, which takes the registry's lock.
 */
#pragma once

#include "host/policy/registry.h"

/* Returns whether there is something to warn of, and then gives the warning. */
bool account_check_warns(struct registry *registry, const char *account, struct reason *warning);
