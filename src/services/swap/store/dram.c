/* A backend that keeps chunks in the export's own state, for use without a server. */
#include <errno.h>
#include <sys/mman.h>

#include "services/swap/store/store.h"

static uint8_t *bytes_of(const struct store *store, uint32_t chunk)
{
    return store->state->dram + chunk * store_chunk_bytes(store);
}

static int open_link(struct swap_link *link, struct reason *reason)
{
    struct store *store = link->store;

    (void)reason;
    link->name = "dram";
    link->quota_bytes = store->chunk_count * store_chunk_bytes(store);
    /* The kernel would refuse to free a chunk in a locked mapping. SHM_LOCK keeps it resident. */
    munlock(store->state->dram, link->quota_bytes);
    for (uint32_t i = 0; i < store->chunk_count; i++)
        store->chunks[i].grants[link->index].address = (uintptr_t)bytes_of(store, i);
    store_mark_link_up(link);
    return 0;
}

static int grant_chunk(struct swap_link *link, uint32_t chunk, struct grant *grant)
{
    (void)grant;
    return madvise(bytes_of(link->store, chunk), store_chunk_bytes(link->store),
                   MADV_POPULATE_WRITE)
               ? -ENOSPC
               : 0;
}

static int free_chunk(struct swap_link *link, uint32_t chunk)
{
    madvise(bytes_of(link->store, chunk), store_chunk_bytes(link->store), MADV_REMOVE);
    return 0;
}

/* The chunks are freed with the state. */
static void close_link(struct swap_link *link)
{
    (void)link;
}

static enum link_io_result post_io(struct swap_link *link, const struct link_io *io)
{
    uint8_t *far = (uint8_t *)io->grant->address + io->offset;

    (void)link;
    memcpy(io->is_write ? far : io->local, io->is_write ? io->local : far, io->size);
    return LINK_IO_DONE;
}

const struct backend dram_backend = {open_link, close_link, grant_chunk, free_chunk, post_io};
