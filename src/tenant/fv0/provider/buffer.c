#include "tenant/fv0/provider/buffer.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "tenant/common/errors.h"
#include "tenant/common/object_set.h"

/* It has the layout of libibverbs' private handle, which a verb that we do not know may read. */
struct soft_buf {
    void *start;
    size_t size;
    struct ibv_pd *pd;
    int dmabuf_fd;
};

static struct object_set handles;

/* libibverbs allows an empty buffer, and mmap() does not. */
static size_t mapped_size(const struct soft_buf *buffer)
{
    return buffer->size ? buffer->size : 1;
}

/* The buffer has pages of its own, so registering it never involves the program's other data. */
void *soft_alloc_buf(struct ibv_pd *pd, size_t size, struct ibv_buf **buf)
{
    struct soft_buf *buffer = malloc(sizeof(*buffer));

    if (!buffer)
        return NULL;
    *buffer = (struct soft_buf){.size = size, .pd = pd, .dmabuf_fd = -1};
    buffer->start =
        mmap(NULL, mapped_size(buffer), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffer->start != MAP_FAILED && object_set_add(&handles, buffer)) {
        *buf = (struct ibv_buf *)buffer;
        return buffer->start;
    }
    if (buffer->start != MAP_FAILED)
        munmap(buffer->start, mapped_size(buffer));
    free(buffer);
    return null_with_errno(-ENOMEM);
}

void soft_free_buf(struct ibv_buf *buf)
{
    struct soft_buf *buffer = (struct soft_buf *)buf;

    object_set_remove(&handles, buffer);
    munmap(buffer->start, mapped_size(buffer));
    free(buffer);
}

bool soft_owns_buf(const struct ibv_buf *buf)
{
    return object_set_has(&handles, buf);
}

bool soft_buf_holds(const struct ibv_buf *buf, const struct ibv_pd *pd, const void *start,
                    size_t size)
{
    const struct soft_buf *buffer = (const struct soft_buf *)buf;

    if (!soft_owns_buf(buf) || buffer->pd != pd)
        return false;

    size_t offset = (uintptr_t)start - (uintptr_t)buffer->start;
    return offset <= buffer->size && size <= buffer->size - offset;
}
