/* Compiles the "rules" and "default" of a network or a router. Private to this folder. */
#pragma once

#include "host/net/field.h"
#include "host/net/intent.h"

/* A rule may name the endpoints of one network, or of the networks on a router's ports. */
struct rule_scope {
    const struct intent *intent;
    const struct intent_network *network;
    const struct intent_router *router;
};

/* The scope's endpoints must have been read. Returns 0, or a negative errno with the cause. */
int rules_compile(const struct json_field *field, const struct rule_scope *scope,
                  struct flows *flows);
