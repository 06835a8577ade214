/* The way of one request through the pipeline, step by step, for people. */
#pragma once

#include "host/net/intent.h"

/*
 * The question has "from" and "to", and may have "transport", "operation" and "port". Returns
 * {"steps": [{"stage", "text"}], "verdict"}, or NULL with the cause.
 */
json_t *trace_explain(const struct intent *intent, json_t *request, struct reason *reason);
