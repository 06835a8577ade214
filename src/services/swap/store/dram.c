/* A backend that keeps chunks in this process's own memory, for use without a server. */
#include <errno.h>
#include <sys/mman.h>

#include "services/swap/store/store.h"

static int open_link(struct swap_link *link, struct reason *reason)
{
    (void)reason;
    link->name = "dram";
    link->quota_bytes = link->store->chunk_count * store_chunk_bytes(link->store);
    store_mark_link_up(link, false);
    return 0;
}

static int grant_chunk(struct swap_link *link, uint32_t chunk, struct grant *grant)
{
    void *bytes = mmap(NULL, store_chunk_bytes(link->store), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

    (void)chunk;
    grant->address = (uintptr_t)bytes;
    return bytes == MAP_FAILED ? -ENOSPC : 0;
}

static int free_chunk(struct swap_link *link, uint32_t chunk, const struct grant *grant)
{
    (void)chunk;
    munmap((void *)grant->address, store_chunk_bytes(link->store));
    return 0;
}

static void close_link(struct swap_link *link)
{
    for (uint32_t i = 0; i < link->store->chunk_count; i++) {
        if (link->store->chunks[i].holders)
            free_chunk(link, i, &link->store->chunks[i].grants[link->index]);
    }
}

static enum link_io_result post_io(struct swap_link *link, const struct link_io *io)
{
    uint8_t *far = (uint8_t *)io->grant->address + io->offset;

    (void)link;
    memcpy(io->is_write ? far : io->local, io->is_write ? io->local : far, io->size);
    return LINK_IO_DONE;
}

const struct backend dram_backend = {open_link, close_link, grant_chunk, free_chunk, post_io};
