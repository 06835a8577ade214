/*
 * `fairverbs net trace`: explains, step by step, what the intent does with one request. This is a
 * pure function.
 */
#pragma once

#include "host/net/intent.h"

/*
 * The request has "from" and "to", and may have "transport", "operation" and "port". Returns
 * {"steps": [{"stage", "text"}], "verdict"}, or NULL with the cause.
 */
json_t *trace_explain(const struct intent *intent, json_t *request, struct reason *reason);
