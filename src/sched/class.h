/*
 * Classifies a tenant as latency, rate or bulk, from the sizes and the bursts of its requests. The
 * caller serialises access and passes in the time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"

enum load_class {
    CLASS_IDLE,    /* Nothing posted for CLASS_MEMORY_NS. In `pinned`, it means not pinned. */
    CLASS_LATENCY, /* Few small requests outstanding. */
    CLASS_RATE,    /* Many small requests. */
    CLASS_BULK,    /* Large requests. */
    CLASS_COUNT,
};

/*
 * How long a class lasts after the last request. It is long enough to span the gaps between a
 * program's heartbeats.
 */
#define CLASS_MEMORY_NS (10 * SECOND)

/* Zeroed memory is a tenant that has never posted. */
struct classifier {
    enum load_class pinned; /* A configured class, which overrides `observed`. */
    enum load_class observed;
    uint64_t last_request_ns;
    /* Sums over the current sample, which lasts at least a millisecond. */
    uint64_t sample_start_ns;
    uint64_t requests, size_bytes, bursts;
};

/*
 * Records `requests` new requests that total `size_bytes`. They came in `bursts` runs, between
 * which the tenant had nothing outstanding.
 */
void classifier_observe(struct classifier *classifier, uint64_t requests, uint64_t size_bytes,
                        uint64_t bursts, uint64_t now_ns);

static inline enum load_class classifier_class(const struct classifier *classifier, uint64_t now_ns)
{
    if (classifier->pinned != CLASS_IDLE)
        return classifier->pinned;
    return now_ns < classifier->last_request_ns + CLASS_MEMORY_NS ? classifier->observed
                                                                  : CLASS_IDLE;
}

/* Whether the class suffers when others are served in large pieces. */
static inline bool class_is_sensitive(enum load_class class)
{
    return class == CLASS_LATENCY || class == CLASS_RATE;
}

/* Returns the name that users see and type. */
const char *class_name(enum load_class class);

/* Parses "latency", "rate" or "bulk", in any letter case. Returns 0 or -EINVAL. */
int class_parse(const char *name, enum load_class *class);
