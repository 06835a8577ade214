/*
 * A running export. It divides the store into partitions, each of which is one NBD export, and
 * decides which application each request is charged to.
 *
 * nbdkit's threads and the command thread call these functions. The store's lock protects the
 * state. `owners`, `by_label` and `cores` are atomic so that connection_application() needs no
 * lock.
 */
#pragma once

#include <jansson.h>

#include "services/swap/cgroups/attribution.h"
#include "services/swap/export/control.h"
#include "services/swap/store/store.h"

struct partition {
    const struct partition_settings *settings;
    uint64_t offset; /* In the store, in bytes. */
    /* The kernel has a connection for each queue of its block device. */
    uint32_t open_queues;
    bool is_open[SWAP_CORES];
    _Atomic uint16_t cores[SWAP_CORES]; /* The core that each queue serves. */
    char device[NBD_DEVICE_SIZE];       /* Empty unless the kernel has attached the partition. */
};

struct swap_export {
    struct export_settings settings;
    struct store store;
    struct partition partitions[MAX_PARTITIONS];
    /*
     * One for each partition, and then the application table's others. Unused entries have no name.
     */
    struct application applications[MAX_PARTITIONS + APP_TABLE_SIZE];
    /* The application that owns each core, or NULL. */
    struct application *_Atomic owners[SWAP_CORES];
    /* The table that was last applied. An application's label is its index there, plus one. */
    struct app_table app_table;
    struct application *_Atomic by_label[1 + APP_TABLE_SIZE];
    struct attribution attribution;
};

struct nbd_connection {
    struct swap_export *swap;
    struct partition *partition;
    int queue, core; /* The kernel's queue, or the core in "@CORE". Negative if absent. */
};

/*
 * `swap` must be zeroed apart from its settings and the store's hooks. It takes up the pages, the
 * attachments and the applied settings that `state` has. Closing frees the pages.
 */
int export_open(struct swap_export *swap, struct swap_state *state, struct reason *reason);
void export_close(struct swap_export *swap);

/*
 * `name` is a partition's name, optionally followed by "@CORE" or KERNEL_SUFFIX. Returns 0 or a
 * negative errno.
 */
int export_connect(struct swap_export *swap, const char *name, struct nbd_connection *connection,
                   struct reason *reason);
void export_disconnect(struct nbd_connection *connection);

/*
 * The application that the request at `offset` in the partition is charged to. On the shared
 * partition, that is the owner of the request's cgroup, or of the connection's core. Otherwise
 * it is the partition's own application.
 */
struct application *connection_application(const struct nbd_connection *connection,
                                           uint64_t offset);

/*
 * Tells the attribution by cgroup of the applications and of the shared partition's device. The
 * command thread calls this regularly. `waits` is as for attribution_update().
 */
void export_follow_cgroups(struct swap_export *swap, bool waits);

/* Whether the kernel has attached any partition, or is about to. */
bool export_is_attached(struct swap_export *swap);

/* Applies a control request. Returns the status, or NULL if out of memory. */
json_t *export_handle_request(struct swap_export *swap, const struct control_request *request);

/* Returns the status, or NULL if out of memory. It is defined in status.c. */
json_t *export_describe(struct swap_export *swap);

/* The rest is defined in attachment.c. */

/*
 * Gives the kernel a new connection for each one that an attached partition lacks. One thread calls
 * this regularly, and that thread must not serve requests.
 */
void export_reconnect_kernel(struct swap_export *swap);

/* For export.c, which holds the store's lock. */
void attachment_load(struct swap_export *swap, struct partition *partition);
void attachment_save(struct swap_export *swap, struct partition *partition,
                     const struct nbd_attachment *attachment);
int attachment_add_queue(struct nbd_connection *connection, struct reason *reason);
