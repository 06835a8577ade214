#include "params/fault.h"

#include <infiniband/verbs.h>

bool fault_is_valid(const struct fault *fault)
{
    switch (fault->action) {
    case FAULT_CALL:
        return fault->subject < VERB_COUNT && fault->effect - 1 < FAULT_LARGEST_ERRNO;
    case FAULT_COMPLETE:
        return fault->effect > IBV_WC_SUCCESS && fault->effect <= IBV_WC_GENERAL_ERR;
    case FAULT_DELAY:
        return fault->effect - 1 < FAULT_LONGEST_DELAY_NS;
    default:
        return fault->action < FAULT_ACTION_COUNT;
    }
}

/*
 * The finalizer of SplitMix64 (Steele, Lea and Flood). Hashing the count needs no generator state.
 */
static uint64_t mix64(uint64_t value)
{
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

bool fault_triggers(const struct fault_trigger *trigger, uint64_t count)
{
    if (trigger->nth)
        return count == trigger->nth;
    return mix64(mix64(trigger->seed) + count * UINT64_C(0x9e3779b97f4a7c15)) >> 32 <
           trigger->chance;
}
