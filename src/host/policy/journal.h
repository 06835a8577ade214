/* The daemon's log of changes of policy: a line for each change, with who made the change. */
#pragma once

#include "host/policy/registry.h"

/* The text starts with a verb, such as "set account 'alice': weight 2". */
void journal_record(const struct caller *caller, const char *format, ...) PRINTF_LIKE(2);

/* For the subject of `account set` or `tenant set`. */
void journal_record_terms(const struct caller *caller, const struct subject *subject,
                          const struct terms_request *request);

void journal_record_qos(const struct caller *caller, const char *device,
                        const struct qos_request *request);
