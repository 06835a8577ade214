/*
 * What the site allows a job to ask for, from the plugin's line in plugstack.conf, and the checking
 * of a job's options against that. The functions are pure, and return 0 or -EINVAL with the cause.
 */
#pragma once

#include <limits.h>

#include "abi/terms.h"
#include "base/log.h"

struct site {
    bool uses_slurm_accounts;
    uint64_t max_weight;      /* Zero: the default, which depends on the kind of account. */
    uint64_t max_rate_bps;    /* Every job's maximum, unless the job asks for less. Zero: none. */
    uint32_t refused_classes; /* A bit for each enum load_class. */
    char folder[PATH_MAX];    /* The daemon's. */
};

void site_init(struct site *site);

/* Applies one KEY=VALUE. */
int site_set(struct site *site, const char *argument, struct reason *reason);

/* Sets a term from a user's text, if the site allows the value. */
int job_terms_set(struct terms *terms, const struct site *site, enum term term, const char *text,
                  struct reason *reason);
