#include "services/rma/slot.h"

#include <errno.h>
#include <stdlib.h>

int slots_init(struct slots *slots, uint32_t min_count, size_t stride, uint64_t seed)
{
    slots->count = round_up_power_of_two(min_count);
    slots->stride = stride;
    list_init(&slots->free);
    if (!(slots->all = calloc(slots->count, stride)))
        return -ENOMEM;
    for (uint32_t i = 0; i < slots->count; i++) {
        struct rma_slot *slot = slots_at(slots, seed + i);

        slot->id = seed + i;
        list_append(&slots->free, &slot->link);
    }
    return 0;
}

void slots_destroy(struct slots *slots)
{
    if (slots->all)
        explicit_bzero(slots->all, slots->count * slots->stride);
    free(slots->all);
}

struct rma_slot *slots_take(struct slots *slots)
{
    if (list_is_empty(&slots->free))
        return NULL;

    struct rma_slot *slot = list_first(&slots->free, struct rma_slot, link);
    list_remove(&slot->link);
    slot->id += slots->count;
    return slot;
}

void slots_release(struct slots *slots, struct rma_slot *slot)
{
    slot->stage = STAGE_FREE;
    list_remove(&slot->link);
    list_prepend(&slots->free, &slot->link);
}
