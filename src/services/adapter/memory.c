#include "services/adapter/memory.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "services/adapter/adapter.h"

int registered_create(struct registered *memory, struct ibv_pd *pd, void *address, size_t size,
                      int remote_access, struct reason *reason)
{
    int fd = memfd_create("fairverbs", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd < 0)
        return adapter_error("memfd_create", reason);

    void *bytes = ftruncate(fd, (off_t)size) ? MAP_FAILED
                                             : mmap(address, size, PROT_READ | PROT_WRITE,
                                                    MAP_SHARED | (address ? MAP_FIXED : 0), fd, 0);
    if (bytes == MAP_FAILED) {
        int error = adapter_error("mmap", reason);

        close(fd);
        return error;
    }
    *memory = (struct registered){.bytes = bytes, size, fd};
    if (!pd || (memory->mr = ibv_reg_mr(pd, bytes, size, IBV_ACCESS_LOCAL_WRITE | remote_access)))
        return 0;

    int error = reason_set(reason, -errno, "cannot register %zu KiB: %s%s", size / 1024,
                           strerror(errno), errno == ENOMEM ? "; see 'ulimit -l'" : "");
    registered_destroy(memory, !address);
    return error;
}

void registered_destroy(struct registered *memory, bool unmaps)
{
    if (!memory->bytes)
        return;
    if (memory->mr)
        ibv_dereg_mr(memory->mr);
    if (unmaps)
        munmap(memory->bytes, memory->size);
    close(memory->fd);
    *memory = (struct registered){0};
}
