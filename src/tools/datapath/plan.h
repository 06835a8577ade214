/*
 * The helper's connection to the daemon, from which the helper gets its plan. abi/datapath.h
 * describes the documents. Each function that returns an int returns a descriptor or 0, or else a
 * negative errno with the cause.
 */
#pragma once

#include "base/log.h"
#include "tools/common/json_fields.h"

/* Connects as this host's helper. The daemon signals `wake_fd` when the plan changes. */
int plan_connect(int wake_fd, struct reason *reason);

/*
 * Sends a report, and releases the report. Returns the daemon's answer, or NULL with the cause.
 * Every text in the answer is a single word that is safe in a script.
 */
json_t *plan_exchange(int socket, json_t *report, struct reason *reason);

/* Opens the network namespace of one of the plan's endpoints. */
int plan_open_netns(int socket, const char *id, struct reason *reason);
