/*
 * `fairverbs net trace`: explains, step by step, what the intent does with one request. This is a
 * pure function.
 */
#pragma once

#include "host/net/intent.h"

/*
 * The request has "from" and "to", and may have "transport" or "protocol", "operation" and "port".
 * It may also have "roles", for trace_roles.h.
 * Unless `account` is NULL, the steps name nothing that the account's view of the intent lacks,
 * except for the routers on the path. Returns {"steps": [{"stage", "text"}], "verdict"}, or NULL
 * with the cause.
 */
json_t *trace_explain(const struct intent *intent, json_t *request, const char *account,
                      struct reason *reason);
