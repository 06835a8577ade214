/* Protection domains and memory regions. */
#include <stdlib.h>
#include <sys/mman.h>

#include "tenant/verbs/process.h"
#include "tenant/verbs/sharing.h"
#include "tenant/verbs/soft.h"

#define WRITING_ACCESS                                                             \
    (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC | \
     IBV_ACCESS_MW_BIND)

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
    int error = context_destroy_object(context, REQUEST_DEALLOC_PD, pd->handle);
    if (!error) {
        table_remove(&context->pds, pd->handle);
        free(pd);
    }
    process_unlock();
    return positive_errno(error);
}

static int register_mr(struct soft_mr *mr, const struct register_mr_request *asked)
{
    struct soft_context *context = soft_context_of(mr->verbs.context);
    struct request request = {.type = REQUEST_REGISTER_MR, .register_mr = *asked};
    int protection = asked->access & WRITING_ACCESS ? PROT_READ | PROT_WRITE : PROT_READ;
    struct survey survey;
    struct reply reply;

    int error = sharing_survey(asked->address, asked->size, protection, &survey);
    if (!error)
        error = context_call(context, &request, &reply);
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
        /* The optional bits and HUGETLB are hints. */
        .access =
            access & ~(IBV_ACCESS_OPTIONAL_RANGE | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB),
    };

    if (access & IBV_ACCESS_ON_DEMAND)
        return null_with_errno(-EOPNOTSUPP);

    struct soft_mr *mr = malloc(sizeof(*mr));
    if (!mr)
        return NULL;
    *mr = (struct soft_mr){
        .verbs = {.context = pd->context, .pd = pd, .addr = address, .length = size}};
    process_lock();
    int error = register_mr(mr, &asked);
    process_unlock();
    if (!error)
        return &mr->verbs;
    free(mr);
    return null_with_errno(error);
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
