/*
 * Builds the rows of `fairverbs account list` and `fairverbs tenant list`. The session's thread
 * calls this, and it takes the registry's lock.
 */
#pragma once

#include "host/policy/registry.h"

struct terms_report {
    struct terms_row *rows; /* The caller frees the rows, even after an error. */
    uint32_t count;
};

/*
 * Answers REQUEST_LIST_ACCOUNTS or REQUEST_LIST_TENANTS with the rows that the caller may see.
 * Returns 0 or a negative errno.
 */
int terms_report_build(struct terms_report *report, struct registry *registry,
                       const struct caller *caller, const struct request *request,
                       struct reason *reason);
