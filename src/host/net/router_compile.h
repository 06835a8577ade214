/*
 * Compiles the intent's "routers", and joins the networks that they connect into groups. These
 * functions keep no state, and are private to this folder.
 */
#pragma once

#include "host/net/field.h"
#include "host/net/intent.h"

/* The hosts and networks must have been compiled. Returns 0, or a negative errno with the cause. */
int routers_compile(struct intent *intent, const struct json_field *routers);
void routers_free(struct intent *intent);
