/* The rows of `fairverbs account list` and `fairverbs tenant list`. */
#pragma once

#include "host/policy/registry.h"

struct terms_report {
    struct terms_row *rows; /* The caller frees them, whatever the outcome. */
    uint32_t count;
};

/* Answers either request with what the caller may see. Returns 0 or a negative errno. */
int terms_report_build(struct terms_report *report, struct registry *registry,
                       const struct caller *caller, const struct request *request,
                       struct reason *reason);
