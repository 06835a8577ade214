/* Compiles a network's "rules" and "default" into its flows. Private to this folder. */
#pragma once

#include "host/net/field.h"
#include "host/net/intent.h"

/* The network's endpoints must have been read. Returns 0, or a negative errno with the cause. */
int rules_compile(const struct json_field *field, const struct intent *intent,
                  struct intent_network *network);
