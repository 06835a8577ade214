/*
 * How a finite thing is shared with no limits set: nobody may hold more of it than is left
 * (Choudhury and Hahne's dynamic threshold). The first taker stops at half, and a newcomer always
 * finds some.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `own` and `used` include what is being asked for. */
static inline bool commons_admit(uint64_t own, uint64_t used, uint64_t size)
{
    return used <= size && own <= size - used;
}
