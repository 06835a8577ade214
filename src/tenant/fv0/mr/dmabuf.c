#include "tenant/fv0/mr/dmabuf.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/log.h"
#include "base/util.h"
#include "tenant/common/errors.h"
#include "tenant/fv0/mr/register.h"

#define DMABUF_ACCESS                                                            \
    (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | \
     IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_OPTIONAL_RANGE)

/*
 * UCX, libfabric and NCCL register the descriptor -1 to ask whether the device can reach a GPU's
 * memory. Few GPUs let the CPU map that memory. So where there is a GPU the answer is no, and those
 * libraries go on copying through host memory.
 */
static int refuse_bad_descriptor(void)
{
    static const char *const gpu_files[] = {"/dev/nvidiactl", "/dev/kfd", "/dev/accel"};

    for (size_t i = 0; i < ARRAY_SIZE(gpu_files); i++) {
        if (access(gpu_files[i], F_OK) == 0)
            return -EOPNOTSUPP;
    }
    return -EBADF;
}

static int check_buffer(int fd, uint64_t offset, size_t size)
{
    struct statfs system;

    if (fstatfs(fd, &system))
        return refuse_bad_descriptor();
    if (system.f_type != DMA_BUF_MAGIC)
        return -EINVAL;

    /* On a dma-buf this call only reports the size. */
    off_t buffer_size = lseek(fd, 0, SEEK_END);
    return size && buffer_size > 0 && range_fits(offset, size, buffer_size) ? 0 : -EINVAL;
}

static int explain_mmap_failure(int cause)
{
    if (cause == EACCES || cause == ENOMEM)
        return -cause;
    log_line("cannot register a dma-buf, because its exporter does not let the CPU map it: %s",
             strerror(cause));
    return -EOPNOTSUPP;
}

struct ibv_mr *soft_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t size, uint64_t iova,
                                  int fd, int access)
{
    int error = check_buffer(fd, offset, size);

    if (error)
        return null_with_errno(error);
    if ((access & ~DMABUF_ACCESS) || iova % getpagesize() != offset % getpagesize())
        return null_with_errno(-EINVAL);

    /* Some exporters ignore mmap()'s offset, so the mapping starts at the buffer's first byte. */
    int protection = access & IBV_ACCESS_LOCAL_WRITE ? PROT_READ | PROT_WRITE : PROT_READ;
    uint8_t *pages = mmap(NULL, offset + size, protection, MAP_SHARED, fd, 0);
    if (pages == MAP_FAILED)
        return null_with_errno(explain_mmap_failure(errno));

    struct ibv_mr *mr = mr_register_dmabuf_mapping(pd, pages, offset, size, iova, access);
    if (!mr) {
        error = -errno;
        munmap(pages, offset + size);
        return null_with_errno(error);
    }
    return mr;
}
