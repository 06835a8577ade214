/*
 * The page that one gate shares with the governor. The daemon writes the first half and the gate
 * writes the second. Neither side takes a lock: fields are aligned 64-bit words, so a reader never
 * sees a torn word, but may see words from two different updates.
 */
#pragma once

#include <assert.h>
#include <stdalign.h>

#include "abi/gid_filter.h"
#include "abi/protocol.h"
#include "abi/terms.h"
#include "governor/policy.h"

struct gate_page {
    /*
     * Written by the daemon, which stores `policy.epoch` last, with release order. Pairs with the
     * gate's acquire load of the epoch, which tells the gate to copy the new policy.
     */
    alignas(CACHE_LINE) struct gate_policy policy;
    /*
     * Written by the daemon. The library takes the quotas that queries report, and the allowed
     * DSCPs and service levels, from here.
     */
    struct terms account;
    /*
     * This and the following fields are written by the gate. The gate stores `report.epoch` with
     * release order once it has applied a policy. Pairs with the daemon's acquire load of the
     * epoch, which precedes its loads of the other words.
     */
    alignas(CACHE_LINE) struct gate_report report;
    struct latencies latencies;
    struct gid_filter peers; /* The destination GID of every QP that the gate has connected. */
};

/*
 * A gate outlives its daemon, and must be able to rejoin a daemon of a later release. A change to
 * any of these numbers or layouts, or to their meaning, must raise GATE_PROTOCOL_VERSION, and
 * running gates then cannot rejoin.
 */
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
