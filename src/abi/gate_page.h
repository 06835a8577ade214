/* One gate's page. Each half has one writer, and is read by aligned words with no lock. */
#pragma once

#include <stdalign.h>

#include "abi/terms.h"
#include "sched/policy.h"

struct gate_page {
    /* The daemon's. It stores `epoch` last, with release order. */
    alignas(CACHE_LINE) struct gate_policy policy;
    struct terms account; /* For the quotas that queries report, and the marking of paths. */
    /* The gate's. */
    alignas(CACHE_LINE) struct gate_report report;
};
