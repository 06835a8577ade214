#include "tenant/fv0/core/context.h"

#include "ipc/client.h"
#include "tenant/common/process.h"

struct list soft_contexts = {&soft_contexts, &soft_contexts};

int context_call_with_fds(struct soft_context *context, const struct request *request,
                          const struct descriptors *sent, struct reply *reply,
                          struct descriptors *received)
{
    if (context->is_disconnected)
        return -EIO;

    int error = client_call(context->socket, request, sent, reply, received);
    if (error && *reply->reason.text)
        log_line("%s: %s", context->description.name, reply->reason.text);
    return error == -ECONNRESET ? -EIO : error;
}

int context_call(struct soft_context *context, const struct request *request, struct reply *reply)
{
    return context_call_with_fds(context, request, NULL, reply, NULL);
}

int context_lock_and_call(struct soft_context *context, const struct request *request,
                          struct reply *reply)
{
    process_lock();
    int error = context_call(context, request, reply);
    process_unlock();
    return error;
}

int context_destroy_object(struct soft_context *context, enum request_type verb, uint32_t handle)
{
    struct reply reply;
    int error = context_call(context, &(struct request){.type = verb, .handle = handle}, &reply);

    return error == -EIO ? 0 : error;
}

int context_map_segment(struct soft_context *context, int fd, const struct share_request *range,
                        uint32_t *segment)
{
    struct request request = {.type = REQUEST_SHARE, .share = *range};
    struct descriptors sent = {.fds = {fd}, .count = 1};
    struct reply reply;
    int error = context_call_with_fds(context, &request, &sent, &reply, NULL);

    if (!error)
        *segment = reply.handle;
    return error;
}
