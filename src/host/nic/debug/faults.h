/* The faults that stand ordered for one tenant on one port. All of it runs on the engine's thread.
 */
#pragma once

#include "abi/fault.h"

struct fault_rule {
    struct fault_trigger trigger;
    uint64_t effect; /* Zero: there is no rule. */
    uint64_t count;  /* Of the occasions so far. */
};

struct faults {
    bool port_is_down;
    struct fault_rule complete, delay;
    struct fault_rule loss, duplicate, reorder;
    struct fault_rule calls[VERB_COUNT];
};

/* Counts an occasion. Returns the rule's effect if it strikes, and otherwise zero. */
uint64_t fault_rule_count(struct fault_rule *rule);

static inline bool faults_affect_requests(const struct faults *faults)
{
    return faults->complete.effect || faults->delay.effect;
}
