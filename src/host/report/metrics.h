/* The daemon's counters in Prometheus's text format. */
#pragma once

#include <stdio.h>

#include "host/policy/registry.h"

/* Of tenants, and of accounts, each counted once for each port. The busiest are kept. */
#define METRICS_MAX_ROWS 256

/* Returns 0 or -ENOMEM. */
int metrics_write(FILE *page, struct registry *registry);
