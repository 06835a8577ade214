/* Protection domains, memory regions and memory windows. */
#include <stdlib.h>
#include <sys/mman.h>

#include "tenant/verbs/address.h"
#include "tenant/verbs/process.h"
#include "tenant/verbs/sharing.h"
#include "tenant/verbs/soft.h"

#define WRITING_ACCESS                                                             \
    (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC | \
     IBV_ACCESS_MW_BIND)
/* The optional bits and HUGETLB are hints, and ZERO_BASED only chooses the iova. */
#define UNCHECKED_ACCESS (IBV_ACCESS_OPTIONAL_RANGE | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB)

struct region {
    struct soft_mr mr;
    struct register_mr_request registered;
};

struct ibv_pd *soft_alloc_pd(struct ibv_context *verbs)
{
    struct soft_context *context = soft_context_of(verbs);
    struct ibv_pd *pd = malloc(sizeof(*pd));
    struct reply reply;

    if (!pd)
        return NULL;
    process_lock();
    int error = context_call(context, &(struct request){.type = REQUEST_ALLOC_PD}, &reply);
    if (!error) {
        *pd = (struct ibv_pd){.context = verbs, .handle = reply.handle};
        table_put(&context->pds, pd->handle, pd);
    }
    process_unlock();
    if (!error)
        return pd;
    free(pd);
    return null_with_errno(error);
}

int soft_dealloc_pd(struct ibv_pd *pd)
{
    struct soft_context *context = soft_context_of(pd->context);

    process_lock();
    int error = address_uses_pd(pd)
                    ? -EBUSY
                    : context_destroy_object(context, REQUEST_DEALLOC_PD, pd->handle);
    if (!error) {
        table_remove(&context->pds, pd->handle);
        free(pd);
    }
    process_unlock();
    return positive_errno(error);
}

static int survey_for(const struct register_mr_request *asked, struct survey *survey)
{
    int protection = asked->access & WRITING_ACCESS ? PROT_READ | PROT_WRITE : PROT_READ;

    return sharing_survey(asked->address, asked->size, protection, survey);
}

/* Asks the daemon for a registration, if the memory allows it. */
static int ask(const struct soft_mr *mr, enum request_type verb,
               const struct register_mr_request *asked, struct survey *survey, struct reply *reply)
{
    struct request request = {.type = verb, .handle = mr->verbs.handle, .register_mr = *asked};
    int error = survey_for(asked, survey);

    return error ? error : context_call(soft_context_of(mr->verbs.context), &request, reply);
}

static int register_mr(struct soft_mr *mr, const struct register_mr_request *asked)
{
    struct soft_context *context = soft_context_of(mr->verbs.context);
    struct survey survey;
    struct reply reply;

    int error = ask(mr, REQUEST_REGISTER_MR, asked, &survey, &reply);
    if (error)
        return error;
    mr->verbs.handle = reply.handle;
    mr->verbs.lkey = mr->verbs.rkey = reply.number;
    table_put(&context->mrs, reply.handle, mr);
    sharing_add(mr, &survey);
    return 0;
}

struct ibv_mr *soft_reg_mr(struct ibv_pd *pd, void *address, size_t size, uint64_t iova,
                           unsigned access)
{
    struct register_mr_request asked = {
        .address = (uintptr_t)address,
        .iova = access & IBV_ACCESS_ZERO_BASED ? 0 : iova,
        .size = size,
        .pd = pd->handle,
        .access = access & ~UNCHECKED_ACCESS,
    };

    if (access & IBV_ACCESS_ON_DEMAND)
        return null_with_errno(-EOPNOTSUPP);

    struct region *region = malloc(sizeof(*region));
    if (!region)
        return NULL;
    *region = (struct region){
        .mr.verbs = {.context = pd->context, .pd = pd, .addr = address, .length = size},
        .registered = asked,
    };
    process_lock();
    int error = register_mr(&region->mr, &asked);
    process_unlock();
    if (!error)
        return &region->mr.verbs;
    free(region);
    return null_with_errno(error);
}

static int reregister(struct region *region, const struct register_mr_request *asked)
{
    struct soft_mr *mr = &region->mr;
    struct soft_context *context = soft_context_of(mr->verbs.context);
    bool moves =
        asked->address != region->registered.address || asked->size != region->registered.size;
    struct survey survey;
    struct reply reply;

    int error = ask(mr, REQUEST_REREGISTER_MR, asked, &survey, &reply);
    if (error)
        return error;
    region->registered = *asked;
    copier_catch_up(context);
    if (!moves)
        return 0;
    sharing_remove(mr);
    mr->verbs.addr = (void *)asked->address;
    mr->verbs.length = asked->size;
    /* The old range's pages have just been put back, and may lie in the new one. */
    if (survey_for(asked, &survey))
        survey = (struct survey){0};
    sharing_add(mr, &survey);
    return 0;
}

/* Every failure is IBV_REREG_MR_ERR_INPUT, which says that the region is as it was. */
int soft_rereg_mr(struct ibv_mr *verbs, int flags, struct ibv_pd *pd, void *address, size_t size,
                  int access)
{
    struct region *region = container_of(verbs, struct region, mr.verbs);
    struct register_mr_request asked = region->registered;

    if ((flags & ~IBV_REREG_MR_FLAGS_SUPPORTED) ||
        (access && !(flags & IBV_REREG_MR_CHANGE_ACCESS)) ||
        ((flags & IBV_REREG_MR_CHANGE_TRANSLATION) && (!address || !size)) ||
        ((flags & IBV_REREG_MR_CHANGE_PD) && (!pd || pd->context != verbs->context)))
        return minus_one_with_errno(-EINVAL);
    if (flags & IBV_REREG_MR_CHANGE_TRANSLATION) {
        asked.address = asked.iova = (uintptr_t)address;
        asked.size = size;
    }
    if (flags & IBV_REREG_MR_CHANGE_PD)
        asked.pd = pd->handle;
    if (flags & IBV_REREG_MR_CHANGE_ACCESS)
        asked.access = access & ~UNCHECKED_ACCESS;
    if (access & IBV_ACCESS_ZERO_BASED)
        asked.iova = 0;

    process_lock();
    int error = reregister(region, &asked);
    process_unlock();
    if (error)
        return minus_one_with_errno(error);
    if (flags & IBV_REREG_MR_CHANGE_PD)
        verbs->pd = pd;
    return 0;
}

int soft_dereg_mr(struct ibv_mr *verbs)
{
    struct soft_context *context = soft_context_of(verbs->context);
    struct soft_mr *mr = container_of(verbs, struct soft_mr, verbs);

    process_lock();
    int error = context_destroy_object(context, REQUEST_DEREGISTER_MR, verbs->handle);
    if (!error) {
        /* No copy that the engine has already asked for may touch the memory after we return. */
        copier_catch_up(context);
        sharing_remove(mr);
        table_remove(&context->mrs, verbs->handle);
        free(mr);
    }
    process_unlock();
    return positive_errno(error);
}

struct ibv_mw *soft_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
    struct soft_context *context = soft_context_of(pd->context);
    struct request request = {.type = REQUEST_ALLOC_MW,
                              .alloc_mw = {.pd = pd->handle, .type = type}};
    struct ibv_mw *mw = malloc(sizeof(*mw));
    struct reply reply;

    if (!mw)
        return NULL;
    process_lock();
    int error = context_call(context, &request, &reply);
    if (!error) {
        *mw = (struct ibv_mw){.context = pd->context,
                              .pd = pd,
                              .rkey = reply.number,
                              .handle = reply.handle,
                              .type = type};
        table_put(&context->mws, mw->handle, mw);
    }
    process_unlock();
    if (!error)
        return mw;
    free(mw);
    return null_with_errno(error);
}

int soft_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
    struct ibv_send_wr wr = {
        .wr_id = bind->wr_id,
        .opcode = IBV_WR_BIND_MW,
        .send_flags = bind->send_flags,
        .bind_mw = {.mw = mw, .rkey = ibv_inc_rkey(mw->rkey), .bind_info = bind->bind_info},
    };
    struct ibv_send_wr *bad;

    if (bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED)
        return positive_errno(-EINVAL);

    int error = ibv_post_send(qp, &wr, &bad);
    if (!error)
        mw->rkey = wr.bind_mw.rkey;
    return error;
}

int soft_dealloc_mw(struct ibv_mw *mw)
{
    struct soft_context *context = soft_context_of(mw->context);

    process_lock();
    int error = context_destroy_object(context, REQUEST_DEALLOC_MW, mw->handle);
    if (!error) {
        copier_catch_up(context);
        table_remove(&context->mws, mw->handle);
        free(mw);
    }
    process_unlock();
    return positive_errno(error);
}
