#include "tenant/fv0/core/bounce.h"

#include <sys/mman.h>
#include <unistd.h>

#include "ipc/shared_memory.h"

int bounce_add_large(struct soft_context *context)
{
    void *buffer;

    if (context->staging.large_buffer)
        return 0;

    int fd = shared_memory_allocate(LARGE_BOUNCE_BYTES, &buffer);
    if (fd < 0)
        return fd;
    /* Set these first, because the engine may use the buffer before the daemon replies. */
    context->staging.large_fd = fd;
    context->staging.large_buffer = buffer;

    struct descriptors sent = {.fds = {fd}, .count = 1};
    struct reply reply;
    int error = context_call_with_fds(context, &(struct request){.type = REQUEST_ADD_BOUNCE}, &sent,
                                      &reply, NULL);
    /* A daemon that died during the call may have posted requests that lie in the buffer. */
    if (error && error != -EIO)
        bounce_drop_large(context);
    return error;
}

void bounce_drop_large(struct soft_context *context)
{
    if (!context->staging.large_buffer)
        return;
    munmap(context->staging.large_buffer, LARGE_BOUNCE_BYTES);
    close(context->staging.large_fd);
    context->staging.large_buffer = NULL;
}
