/* The way to one store of chunks: a memory server, or this host's own memory. */
#pragma once

#include "services/swap/mailbox.h"

struct store;

/* Where a link keeps one chunk. */
struct grant {
    uint64_t address;
    uint32_t key;
    uint32_t users; /* Jobs. */
};

/* One READ or WRITE. */
struct passage {
    uint64_t id;
    bool is_write;
    uint8_t *local;
    uint32_t size;
    const struct grant *grant;
    uint64_t offset;
};

enum passage_start {
    PASSAGE_POSTED, /* Its completion will come. */
    PASSAGE_DONE,
    PASSAGE_FAILED,
};

struct swap_link {
    struct store *store;
    const struct backend *backend;
    uint32_t index;
    const char *name;

    /* Under the store's lock. While it has users, it keeps its connection, even a broken one. */
    uint32_t users;
    uint64_t quota_bytes, granted_bytes;
    uint64_t full_until_ns, down_since_ns, disconnections;
    struct reason problem; /* Why the last attempt to connect again failed. Empty while it is up. */
    bool has_stranger;     /* That attempt met a server without our secret. */

    /* A server's. */
    pthread_t keeper;
    bool has_keeper;
    int wake_fd;
    uint64_t session;
    struct token
        client_name; /* Each server knows us by another, and so cannot pose as us to one. */
    struct token challenge;
    struct rdma_event_channel *channel;
    struct rdma_cm_id *id;
    pthread_mutex_t call_lock;
    struct mailbox mailbox;
};

struct backend {
    /* Brings the link up, and keeps it so. Returns 0 or a negative errno; close it either way. */
    int (*open)(struct swap_link *link, struct reason *reason);
    void (*close)(struct swap_link *link);
    /* By a user, without the lock. Each returns 0, -ENOSPC, or -EIO having broken the link. */
    int (*grant)(struct swap_link *link, uint32_t chunk, struct grant *grant);
    int (*free)(struct swap_link *link, uint32_t chunk, const struct grant *grant);
    /* By a user, under the lock. */
    enum passage_start (*start)(struct swap_link *link, const struct passage *passage);
};

extern const struct backend remote_backend, dram_backend;
