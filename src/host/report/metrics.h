/*
 * Writes the daemon's counters in Prometheus's text format, from one snapshot. The exporter's
 * thread calls this, without holding a lock.
 */
#pragma once

#include <stdio.h>

#include "host/policy/registry.h"

/*
 * The limit on rows of tenants, and separately on rows of accounts. A row is one tenant or account
 * on one port. The busiest rows are kept.
 */
#define METRICS_MAX_ROWS 256

/* Returns 0 or -ENOMEM. */
int metrics_write(FILE *page, struct registry *registry);
