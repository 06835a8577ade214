/*
 * Logs each change of policy, with the user and the process that made the change. These lines are
 * exempt from the log's rate limit. Any thread but the engine's may call these functions.
 */
#pragma once

#include "host/policy/registry.h"

/* The text starts with a verb, such as "set account 'alice': weight 2". */
void journal_record(const struct caller *caller, const char *format, ...) PRINTF_LIKE(2);

/* Logs an `account set` or a `tenant set`. */
void journal_record_terms(const struct caller *caller, const struct subject *subject,
                          const struct terms_request *request);

void journal_record_qos(const struct caller *caller, const char *device,
                        const struct qos_request *request);
