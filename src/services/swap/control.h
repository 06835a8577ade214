/*
 * How commands reach a running export: a socket beside its NBD one, for the same user and release.
 * A request is one structure, and the answer is the export's status as JSON.
 */
#pragma once

#include <jansson.h>

#include "services/swap/settings.h"

#define CONTROL_SUFFIX ".fvswap"
#define MOST_SOCKET_PATH (SOCKET_PATH_SIZE - sizeof(CONTROL_SUFFIX))
/* Ends the export's name on each of the kernel's connections. */
#define KERNEL_SUFFIX "@cpus"
#define KERNEL_REQUEST_BYTES (128 * KIB)
#define NBD_DEVICE_SIZE 32
#define SWAP_RELEASE FAIRVERBS_VERSION

/* Each request holds a thread of its connection's, and the kernel has a connection for each CPU. */
static inline unsigned threads_per_connection(uint64_t cpus)
{
    return clamp_u64(128 / cpus, 4, 16);
}

struct nbd_attachment {
    char name[SWAP_NAME_SIZE], device[NBD_DEVICE_SIZE];
    uint16_t cores[SWAP_CORES]; /* Of each of the device's queues. */
};

/* Zeroed memory asks only for the status. */
struct control_request {
    char release[32];
    uint8_t has_roster, has_tuning;
    struct roster roster;
    struct tuning tuning;
    struct nbd_attachment attachment;
};

/* `path` is the NBD socket's, here and below. It fits. */
struct sockaddr_un control_address(const char *path);

/* Returns the status, with its "socket"; or NULL with the cause. */
json_t *control_ask(const char *path, struct control_request *request, struct reason *reason);

/* The status of each export in this network namespace that we may reach. NULL without memory. */
json_t *control_find_all(void);

/* Answers one caller, who gets a second to speak and to listen. Nonsense gets no answer. */
void control_serve(int listener, json_t *(*obey)(const struct control_request *request));
