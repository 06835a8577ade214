#include "host/nic/debug/faults.h"

#include "params/fault.h"

uint64_t fault_rule_count(struct fault_rule *rule)
{
    uint64_t effect = rule->effect;

    if (!effect || !fault_triggers(&rule->trigger, ++rule->count))
        return 0;
    if (rule->trigger.nth)
        rule->effect = 0;
    return effect;
}
