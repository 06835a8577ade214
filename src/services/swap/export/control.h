/*
 * The control socket, through which `fairverbs swap` commands reach a running export. It lies
 * beside the export's NBD socket, and serves only the same user and the same release. A request is
 * one `struct control_request`, and the reply is the export's status as JSON.
 *
 * In the export, only the command thread calls control_serve().
 */
#pragma once

#include <jansson.h>

#include "services/swap/config/settings.h"

#define CONTROL_SUFFIX ".fvswap"
#define MAX_SOCKET_PATH (SOCKET_PATH_SIZE - sizeof(CONTROL_SUFFIX))
/* The suffix of the NBD export name on each of the kernel's connections. */
#define KERNEL_SUFFIX "@cpus"
#define KERNEL_REQUEST_BYTES (128 * KIB)
/* Stacks are small because they are locked in memory, and nbdkit has many threads. */
#define THREAD_STACK_BYTES (256 * KIB)
#define NBD_DEVICE_SIZE 32
#define SWAP_RELEASE FAIRVERBS_VERSION

/*
 * The kernel has a connection per CPU, and each request occupies one of its connection's threads.
 */
static inline unsigned threads_per_connection(uint64_t cpus)
{
    return clamp_u64(128 / cpus, 4, 16);
}

/*
 * Tells the export that the kernel has attached the partition `name` as `device`. With no queues,
 * it tells that `device` is about to be detached.
 */
struct nbd_attachment {
    char name[SWAP_NAME_SIZE], device[NBD_DEVICE_SIZE];
    uint32_t queues;
    uint16_t cores[SWAP_CORES]; /* The core that each of the device's queues serves. */
};

/* A zeroed request changes nothing, and only asks for the status. */
struct control_request {
    char release[32];
    uint8_t has_app_table, has_tuning;
    struct app_table app_table;
    struct tuning tuning;
    struct nbd_attachment attachment;
};

/* Whether the request is of this release, and safe to apply. */
bool control_is_valid(const struct control_request *request);

/* Here and below, `path` is the NBD socket's path, of at most MAX_SOCKET_PATH bytes. */
struct sockaddr_un control_address(const char *path);

/* Sends a request. Returns the status, with a "socket" key added; or NULL with the cause. */
json_t *control_send(const char *path, struct control_request *request, struct reason *reason);

/*
 * Returns the status of every reachable export in this network namespace, or NULL if out of memory.
 */
json_t *control_find_all(void);

/*
 * Accepts one connection and answers its request. Reading and writing each time out after a second,
 * and an invalid request gets no reply.
 */
void control_serve(int listener, json_t *(*handle_request)(const struct control_request *request));
