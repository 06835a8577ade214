/*
 * The injected faults that are in force for one tenant on one port. Only the engine's thread uses
 * this state, except that sessions read `port_is_down`.
 */
#pragma once

#include <stdatomic.h>

#include "abi/fault.h"

struct fault_rule {
    struct fault_trigger trigger; /* Which occasions the fault applies to. */
    /* A status, an errno, a delay or just non-zero, depending on the rule. Zero means no fault. */
    uint64_t effect;
    uint64_t count; /* The occasions so far. */
};

struct faults {
    atomic_bool port_is_down;
    struct fault_rule complete, delay;          /* Applied to each send request. */
    struct fault_rule loss, duplicate, reorder; /* Applied to each packet. */
    struct fault_rule calls[VERB_COUNT];        /* Applied to calls of control verbs. */
};

/*
 * Counts one occasion. Returns the rule's effect if the fault applies this time, and otherwise
 * zero.
 */
uint64_t fault_rule_count(struct fault_rule *rule);

static inline bool faults_affect_requests(const struct faults *faults)
{
    return faults->complete.effect || faults->delay.effect;
}
