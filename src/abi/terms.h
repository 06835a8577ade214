/*
 * The terms of an account or a tenant: weight, rates, class, quotas and markings. One table
 * generates the flags and the keys of the configuration file, the state file and JSON. All those
 * keys are public.
 */
#pragma once

#include <stdbool.h>

#include "abi/limits.h"

/*
 * The columns are the name, the key as a flag and in the file, the JSON key, the form of the value
 * (enum term_form in params/terms.h), and the help text.
 */
// clang-format off
#define TENANT_TERMS(X) \
    X(WEIGHT, "weight", "weight", WEIGHT, "its share of a port, from 1 to 1000") \
    X(MIN_RATE, "min-rate", "min_rate_bps", RATE, "what it is guaranteed on each port") \
    X(MAX_RATE, "max-rate", "max_rate_bps", RATE, "the most that it may move on each port") \
    X(MAX_MESSAGE_RATE, "max-message-rate", "max_messages_per_s", N, "the most requests a second") \
    X(CLASS, "class", "pinned_class", CLASS, "pin the class: latency, rate or bulk")

#define QUOTA_TERMS(X) \
    X(MAX_CONTEXTS, "max-contexts", "max_contexts", N, "open contexts on each device") \
    X(MAX_PD, "max-pd", "max_pds", N, "protection domains on each device") \
    X(MAX_QP, "max-qp", "max_qps", N, "queue pairs on each device") \
    X(MAX_CQ, "max-cq", "max_cqs", N, "completion queues on each device") \
    X(MAX_MR, "max-mr", "max_mrs", N, "memory regions and windows on each device") \
    X(MAX_REGISTERED, "max-registered", "max_registered_bytes", SIZE, "registered memory on each device")

#define TERMS(X) \
    TENANT_TERMS(X) \
    QUOTA_TERMS(X) \
    X(CONTROL_RATE, "control-rate", "control_verbs_per_s", N, "control verbs a second") \
    X(ALLOW_DSCP, "allow-dscp", "allowed_dscps", DSCPS, "refuse any DSCP but these, such as 0,8-15") \
    X(FORCE_DSCP, "force-dscp", "forced_dscp", DSCP, "replace every DSCP with this") \
    X(ALLOW_SL, "allow-sl", "allowed_sls", SLS, "refuse any service level but these") \
    X(FORCE_SL, "force-sl", "forced_sl", SL, "replace every service level with this") \
    X(REQUIRE_GATE, "require-gate", "requires_gate", BOOL, "yes: refuse QPs that would bypass the gate")
// clang-format on

enum term {
#define X(name, ...) TERM_##name,
    TERMS(X)
#undef X
    TERM_COUNT,
};

/* A tenant has only the terms that precede the quotas. An account has all terms. */
#define TENANT_TERM_COUNT TERM_MAX_CONTEXTS

static inline bool term_is_cap(enum term term)
{
    return term == TERM_MAX_RATE || term == TERM_MAX_MESSAGE_RATE;
}

/* The resources that an account uses on a device. quota_term() gives each one's limit. */
enum quota {
    QUOTA_CONTEXTS,
    QUOTA_PDS,
    QUOTA_QPS,
    QUOTA_CQS,
    QUOTA_MRS,
    QUOTA_REGISTERED_BYTES,
    QUOTA_COUNT,
};

static inline enum term quota_term(enum quota quota)
{
    return TERM_MAX_CONTEXTS + quota;
}

/*
 * A value of zero means "none". A term that is not given is zero too, but lets a source of lower
 * precedence supply the value.
 */
struct terms {
    uint32_t given;     /* A bit for each enum term that is given. */
    uint32_t withdrawn; /* Only in a request: a bit for each term whose override is to go. */
    uint64_t values[TERM_COUNT];
};

static inline bool terms_has(const struct terms *terms, enum term term)
{
    return terms->given >> term & 1;
}

static inline void terms_set(struct terms *terms, enum term term, uint64_t value)
{
    terms->given |= UINT32_C(1) << term;
    terms->values[term] = value;
}

static inline uint32_t terms_weight(const struct terms *terms)
{
    return max_u64(terms->values[TERM_WEIGHT], 1);
}
