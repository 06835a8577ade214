/* One gate's page. Each half has one writer, and is read by aligned words with no lock. */
#pragma once

#include <assert.h>
#include <stdalign.h>

#include "abi/gid_filter.h"
#include "abi/protocol.h"
#include "abi/terms.h"
#include "governor/policy.h"

struct gate_page {
    /* The daemon's. It stores `epoch` last, with release order. */
    alignas(CACHE_LINE) struct gate_policy policy;
    struct terms account; /* For the quotas that queries report, and the marking of paths. */
    /* The gate's. */
    alignas(CACHE_LINE) struct gate_report report;
    struct latencies latencies;
    struct gid_filter peers; /* Of every QP that it has connected. */
};

/* Changing any of these, or a meaning, raises GATE_PROTOCOL_VERSION and strands running gates. */
static_assert(REQUEST_JOIN == 2 && REQUEST_GATE == 5 && REQUEST_GOVERN == 6 &&
                  REQUEST_ASSUME == 10 && REQUEST_HOLD == 16,
              "a gate's requests");
static_assert(sizeof(struct request) == 280 && sizeof(struct reply) == 456, "a gate's messages");
static_assert(sizeof(struct tenant_spec) == 128 && sizeof(struct hold_request) == 56,
              "a gate's messages");
static_assert(sizeof(struct gate_policy) == 104 && sizeof(struct terms) == 136 &&
                  sizeof(struct gate_report) == 408 && sizeof(struct latencies) == 904,
              "a gate's page");
static_assert(sizeof(struct gate_page) <= 4096, "a gate of any release maps one page");
