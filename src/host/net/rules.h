/* Compiles a network's "rules" and "default" into its flows. Private to this folder. */
#pragma once

#include "host/net/intent.h"
#include "host/net/place.h"

/* The network's endpoints must have been read. Returns 0, or a negative errno with the cause. */
int rules_compile(const struct json_place *place, const struct intent *intent,
                  struct intent_network *network);
