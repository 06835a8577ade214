/* What kind of load a tenant is, judged from what it posts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"

enum load_class {
    CLASS_IDLE,    /* Nothing posted for CLASS_MEMORY_NS. As a pin: not pinned. */
    CLASS_LATENCY, /* Few small requests outstanding. */
    CLASS_RATE,    /* Many small requests. */
    CLASS_BULK,    /* Large requests. */
    CLASS_COUNT,
};

/* How long a class outlasts the last request. It covers the gaps between heartbeats. */
#define CLASS_MEMORY_NS (10 * SECOND)

/* Zeroed memory is a tenant that has never posted. */
struct classifier {
    enum load_class pinned;
    enum load_class observed;
    uint64_t last_request_ns;
    /* The window that is being gathered. */
    uint64_t window_start_ns;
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

const char *class_name(enum load_class class);

/* Takes the classes that can be pinned, in any letter case. Returns 0 or -EINVAL. */
int class_parse(const char *name, enum load_class *class);
