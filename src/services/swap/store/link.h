/*
 * A link is the store's connection to one provider of chunks. Its backend is a memory server
 * (remote.c) or this host's own memory (dram.c).
 */
#pragma once

#include "services/swap/protocol/mailbox.h"

struct store;

/* The address and rkey at which one link holds one chunk. */
struct grant {
    uint64_t address;
    uint32_t key;
    uint32_t users; /* The jobs that are using the grant. */
};

/* One READ or WRITE, between a job's buffer and a granted chunk. */
struct link_io {
    uint64_t id;
    bool is_write;
    uint8_t *local;
    uint32_t size;
    const struct grant *grant;
    uint64_t offset;
};

enum link_io_result {
    LINK_IO_POSTED, /* A completion will follow. */
    LINK_IO_DONE,
    LINK_IO_FAILED,
};

struct swap_link {
    struct store *store;
    const struct backend *backend;
    uint32_t index;
    const char *name;

    /*
     * The store's lock protects this group. While a link has users (jobs, grants and frees in
     * progress), its QP is not destroyed, even if the connection is broken.
     */
    uint32_t users;
    uint64_t quota_bytes, granted_bytes;
    /* A server that refused a chunk is not asked again before `full_until_ns`. */
    uint64_t full_until_ns, down_since_ns, disconnections;
    /* Why the last attempt to reconnect failed. Empty while the link is up. */
    struct reason problem;
    bool has_wrong_secret; /* That attempt reached a server with a different secret. */

    /* The remaining fields are for the remote backend. */
    pthread_t monitor;
    bool has_monitor;
    int wake_fd; /* An eventfd that wakes the monitor thread. */
    struct token challenge;
    struct rdma_event_channel *channel;
    struct rdma_cm_id *id;
    /* Allows one control request at a time. Taken before the store's lock. */
    pthread_mutex_t call_lock;
    struct mailbox mailbox;
};

struct backend {
    /*
     * Brings the link up and keeps it up. In a resumed store, the link may come up later. Returns 0
     * or a negative errno; call `close` either way.
     */
    int (*open)(struct swap_link *link, struct reason *reason);
    void (*close)(struct swap_link *link);
    /*
     * The caller is a user of the link, and does not hold the store's lock. Each returns 0,
     * -ENOSPC, or -EIO after marking the link as down.
     */
    int (*grant)(struct swap_link *link, uint32_t chunk, struct grant *grant);
    int (*free)(struct swap_link *link, uint32_t chunk);
    /* The caller is a user of the link, and holds the store's lock. */
    enum link_io_result (*start)(struct swap_link *link, const struct link_io *io);
};

extern const struct backend remote_backend, dram_backend;
