#include "tenant/fv0/queues/xrcd.h"

#include <fcntl.h>
#include <stdlib.h>

#include "tenant/common/errors.h"
#include "tenant/common/process.h"
#include "tenant/fv0/core/context.h"

#define XRCD_ATTRIBUTES (IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS)

struct ibv_xrcd *soft_open_xrcd(struct ibv_context *verbs, struct ibv_xrcd_init_attr *init)
{
    struct soft_context *context = soft_context_of(verbs);
    struct request request = {.type = REQUEST_OPEN_XRCD, .open_flags = init->oflags};
    struct descriptors file = {.fds = {init->fd}, .count = init->fd != -1};
    struct reply reply;

    if (init->comp_mask != XRCD_ATTRIBUTES)
        return null_with_errno(init->comp_mask & ~XRCD_ATTRIBUTES ? -EOPNOTSUPP : -EINVAL);
    if (file.count && fcntl(init->fd, F_GETFD) < 0)
        return NULL;

    struct soft_xrcd *xrcd = malloc(sizeof(*xrcd));
    if (!xrcd)
        return NULL;
    process_lock();

    int error = context_call_with_fds(context, &request, &file, &reply, NULL);
    if (!error) {
        *xrcd = (struct soft_xrcd){.verbs.context = verbs, .handle = reply.handle};
        table_put(&context->xrcds, reply.handle, xrcd);
    }
    process_unlock();
    if (!error)
        return &xrcd->verbs;
    free(xrcd);
    return null_with_errno(error);
}

int soft_close_xrcd(struct ibv_xrcd *verbs)
{
    struct soft_context *context = soft_context_of(verbs->context);
    struct soft_xrcd *xrcd = soft_xrcd_of(verbs);

    process_lock();

    int error = context_destroy_object(context, REQUEST_CLOSE_XRCD, xrcd->handle);
    if (!error) {
        table_remove(&context->xrcds, xrcd->handle);
        free(xrcd);
    }
    process_unlock();
    return positive_errno(error);
}
