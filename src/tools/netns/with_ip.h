/* `fairverbs run --with-ip`: moves the process into its endpoint's network namespace. */
#pragma once

#include "abi/tenant_spec.h"
#include "base/log.h"

/*
 * `socket` is the run's connection, which has joined the tenant of `spec`, and the environment
 * names that tenant too. If the endpoint has no namespace, starts a relay that creates a namespace.
 * Returns 0, or a negative errno with the cause.
 */
int with_ip_enter(int socket, const struct tenant_spec *spec, struct reason *reason);
