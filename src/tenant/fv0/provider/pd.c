#include "tenant/fv0/provider/pd.h"

#include <stdlib.h>

#include "tenant/common/errors.h"
#include "tenant/common/process.h"
#include "tenant/fv0/mr/staging.h"
#include "tenant/fv0/provider/domains.h"
#include "tenant/fv0/queues/ah.h"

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

static int free_pd(struct ibv_pd *pd)
{
    struct soft_context *context = soft_context_of(pd->context);

    if (ah_uses_pd(pd) || domains_extend(pd))
        return -EBUSY;

    int error = context_destroy_object(context, REQUEST_DEALLOC_PD, pd->handle);
    if (!error) {
        table_remove(&context->pds, pd->handle);
        free(pd);
    }
    return error;
}

int soft_dealloc_pd(struct ibv_pd *pd)
{
    process_lock();
    int error = domains_is_parent(pd) ? domains_free_parent(pd) : free_pd(pd);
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

int soft_dealloc_mw(struct ibv_mw *mw)
{
    struct soft_context *context = soft_context_of(mw->context);

    process_lock();
    int error = context_destroy_object(context, REQUEST_DEALLOC_MW, mw->handle);
    if (!error) {
        staging_drain(context);
        table_remove(&context->mws, mw->handle);
        free(mw);
    }
    process_unlock();
    return positive_errno(error);
}
