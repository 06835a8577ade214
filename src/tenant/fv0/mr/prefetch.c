#include "tenant/fv0/mr/prefetch.h"

#include <sys/mman.h>
#include <unistd.h>

#include "tenant/common/errors.h"
#include "tenant/common/process.h"
#include "tenant/fv0/mr/mr_map.h"
#include "tenant/memory/map_lock.h"

/* Sets `*address` to where the SGE's bytes are in the process. Hold process_lock(). */
static int check_sge(const struct ibv_pd *pd, const struct ibv_sge *sge, bool writes,
                     uint64_t *address)
{
    const struct soft_mr *mr = mr_find_by_key(soft_context_of(pd->context), sge->lkey);

    if (!mr)
        return -ENOENT;
    if (!mr_is_on_demand(mr))
        return -EINVAL;
    if (mr->registered.pd != pd->handle ||
        (writes && !(mr->registered.access & IBV_ACCESS_LOCAL_WRITE)))
        return -EPERM;

    uint64_t offset = sge->addr - mr->registered.iova;
    if (!range_fits(offset, sge->length, mr->registered.size))
        return -EFAULT;
    *address = mr->registered.address + offset;
    return 0;
}

static int check_sge_with_lock(const struct ibv_pd *pd, const struct ibv_sge *sge, bool writes,
                               uint64_t *address)
{
    process_lock();
    int error = check_sge(pd, sge, writes, address);
    process_unlock();
    return error;
}

/* A page fault can take long, so the caller must not hold process_lock(). */
static int fault_in(uint64_t address, uint32_t size, bool writes)
{
    uint64_t start = align_down(address, getpagesize());

    return size && OWN_CALL(SYS_madvise, start, address - start + size,
                            writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ)
               ? -EFAULT
               : 0;
}

/* A program that prefetches a whole region expects to use it, so the region is treated as busy. */
static void map_if_whole(const struct ibv_pd *pd, const struct ibv_sge *sge)
{
    process_lock();

    struct soft_mr *mr = mr_find_by_key(soft_context_of(pd->context), sge->lkey);
    if (mr && sge->length == mr->registered.size && (!mr->segment || mr->range->has_lost_pages))
        mr_map_if_affordable(mr);
    process_unlock();
}

/*
 * The work is always done before the verb returns. Without IBV_ADVISE_MR_FLAG_FLUSH a NIC would do
 * the work later, so only the errors of the arguments are reported then.
 */
int soft_advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
                   struct ibv_sge *sges, uint32_t count)
{
    bool writes = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;

    if (!writes && advice != IBV_ADVISE_MR_ADVICE_PREFETCH &&
        advice != IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
        return positive_errno(-EOPNOTSUPP);
    if ((flags & ~IBV_ADVISE_MR_FLAG_FLUSH) || !sges || !count)
        return positive_errno(-EINVAL);
    for (const struct ibv_sge *sge = sges; sge < sges + count; sge++) {
        uint64_t address;
        int error = check_sge_with_lock(pd, sge, writes, &address);

        if (error)
            return positive_errno(error);
        /* The engine keeps no page table, so it already reaches every page that is present. */
        if (advice == IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
            continue;
        error = fault_in(address, sge->length, writes);
        if (error && (flags & IBV_ADVISE_MR_FLAG_FLUSH))
            return positive_errno(error);
        if (!error && writes)
            map_if_whole(pd, sge);
    }
    return 0;
}
