#include "host/nic/memory/space.h"

#include <errno.h>
#include <sys/mman.h>

#include "abi/queues.h"

#define KEYS_BYTES (KEY_BUCKETS * sizeof(struct mr *))

void memory_space_init(struct memory_space *space, struct port_tenant *tenant)
{
    space->engine = tenant->port->engine;
    space->tenant = tenant;
    space->kernel_copier.cause = STAGING_NOT_ASKED;
    space->staging.context_thread_fd = -1;
}

int memory_space_open(struct memory_space *space, struct context_page *page,
                      struct descriptors *for_tenant)
{
    /* Unused pages must cost no memory, and calloc() would clear them if it reused a block. */
    void *keys = mmap(NULL, KEYS_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (keys == MAP_FAILED)
        return -ENOMEM;
    space->page = page;
    space->keys = keys;
    return staging_open(&space->staging, space, for_tenant);
}

void memory_space_close(struct memory_space *space)
{
    staging_close(&space->staging);
    if (space->keys)
        munmap((void *)space->keys, KEYS_BYTES);
}

void memory_space_describe(const struct memory_space *space, struct tenant_status *row)
{
    enum staging_cause staging_cause = space->kernel_copier.cause;

    for (enum unmapped_cause cause = 0; cause < UNMAPPED_CAUSE_COUNT; cause++) {
        uint64_t size = space->unmapped_bytes[cause];

        row->unmapped_bytes[cause] += size;
        if (staging_cause != STAGING_NONE)
            row->staged_bytes[staging_cause] += size;
    }
}
