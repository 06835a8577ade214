/*
 * How a finite resource is shared when no quota is set: a holder may have no more of the resource
 * than remains free (Choudhury and Hahne's dynamic threshold). The first holder therefore stops at
 * half, and a newcomer always finds some.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `own` is the holder's use and `used` is everyone's. Both include the amount being requested. */
static inline bool shared_limit_admits(uint64_t own, uint64_t used, uint64_t size)
{
    return used <= size && own <= size - used;
}
