#include "host/nic/reach.h"

void reach_init(struct reach *reach, const struct pd *pd, uint32_t qp_number)
{
    *reach = (struct reach){.pd = pd, .epoch = &pd->context->engine->epoch, .qp_number = qp_number};
}

static void make_opening(struct reach *reach, const struct mr *mr, uint32_t access)
{
    const struct mr *region = mr->region ? mr->region : mr;
    const struct segment *segment = atomic_load_explicit(&region->segment, memory_order_acquire);
    struct opening *opening = &reach->opening;
    uint64_t offset = 0;

    *opening = (struct opening){.epoch = *reach->epoch, .key = mr->key, .access = access};
    opening->size = segment ? mr_overlap(mr, segment, &offset) : 0;
    if (opening->size) {
        opening->base = segment->base + (mr->address + offset - segment->address);
        opening->iova = mr->iova + offset;
    }
}

__attribute__((noinline)) bool reach_look_up(struct reach *reach, const struct ibv_sge *range,
                                             uint32_t offset, uint32_t access, struct span *span)
{
    const struct mr *mr = mr_check(reach->pd, range, access);
    const struct opening *opening = &reach->opening;
    uint64_t iova = range->addr + offset;

    if (!mr || (mr->mw_type == IBV_MW_TYPE_2 && mr->qp_number != reach->qp_number))
        return false;
    make_opening(reach, mr, access);
    span->context = reach->pd->context;
    span->region = mr->region ? mr->region : (struct mr *)mr;
    span->address = mr->address + (iova - mr->iova);
    span->direct = opening_find(opening, iova, 1);
    if (span->direct)
        span->size = min_u64(span->size, opening->iova + opening->size - iova);
    else if (iova < opening->iova)
        span->size = min_u64(span->size, opening->iova - iova);
    return true;
}
