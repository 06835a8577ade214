#include "host/nic/memory/space.h"

#include <errno.h>
#include <stdlib.h>

#include "abi/queues.h"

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
    space->page = page;
    space->keys = calloc(KEY_BUCKETS, sizeof(*space->keys));
    return space->keys ? staging_open(&space->staging, space, for_tenant) : -ENOMEM;
}

void memory_space_close(struct memory_space *space)
{
    staging_close(&space->staging);
    free(space->keys);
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
