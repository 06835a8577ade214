/* A running export: its partitions of the store, and the application that each request is of. */
#pragma once

#include <jansson.h>

#include "services/swap/control.h"
#include "services/swap/store.h"

struct partition {
    const struct partition_settings *settings;
    uint64_t offset;
    /* The kernel's connections, in the order of its queues. */
    uint32_t queues, open_queues;
    _Atomic uint16_t cores[SWAP_CORES]; /* Of each queue. */
    char device[NBD_DEVICE_SIZE];
};

struct swap_export {
    struct export_settings settings;
    struct store store;
    struct partition partitions[MOST_PARTITIONS];
    /* One for each partition, and then the roster's others. Those that are unused have no name. */
    struct application applications[MOST_PARTITIONS + ROSTER_SIZE];
    struct application *_Atomic owners[SWAP_CORES];
};

struct nbd_connection {
    struct swap_export *swap;
    struct partition *partition;
    int queue, core; /* Negative: none. */
};

/* With its settings set, and the rest zeroed. Call store_close() whatever it returns. */
int export_open(struct swap_export *swap, struct reason *reason);

/* `name` is a partition's, with "@CORE" or KERNEL_SUFFIX or neither. Returns 0 or a negative errno.
 */
int export_connect(struct swap_export *swap, const char *name, struct nbd_connection *connection,
                   struct reason *reason);
void export_disconnect(struct nbd_connection *connection);

struct application *connection_application(const struct nbd_connection *connection);

/* Whether the kernel is connected to any partition. */
bool export_is_attached(struct swap_export *swap);

/* Carries out a request, and returns the status; NULL without memory. */
json_t *export_obey(struct swap_export *swap, const struct control_request *request);

/* In status.c. */
json_t *export_describe(struct swap_export *swap);
