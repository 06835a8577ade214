/*
 * The control socket, through which `fairverbs swap` commands reach a running export. It lies
 * beside the export's NBD socket, and serves only the same user and the same CONTROL_VERSION. A
 * request is one `struct control_request`, and the reply is the export's status as JSON.
 *
 * In the export, only the command thread calls control_serve().
 */
#pragma once

#include <jansson.h>
#include <unistd.h>

#include "services/swap/config/settings.h"

#define CONTROL_SUFFIX ".fvswap"
#define MAX_SOCKET_PATH (SOCKET_PATH_SIZE - sizeof(CONTROL_SUFFIX))
/* The suffix of the NBD export name on each of the kernel's connections. */
#define KERNEL_SUFFIX "@cpus"
/* Stacks are small because they are locked in memory, and nbdkit has many threads. */
#define THREAD_STACK_BYTES (256 * KIB)
#define SWAP_RELEASE FAIRVERBS_VERSION
/*
 * An export runs on across an upgrade of the package, and the new `swap detach` must still reach
 * that export. So this changes only with struct control_request, and not with each release.
 */
#define CONTROL_VERSION "control 1"

/*
 * Charging by core needs a connection for each CPU. Charging by cgroup needs a single connection,
 * because BFQ keeps its order only on a device with one queue.
 */
static inline unsigned kernel_connections(bool charges_by_cgroup)
{
    return charges_by_cgroup ? 1 : min_u64(sysconf(_SC_NPROCESSORS_ONLN), SWAP_CORES);
}

/* Each request occupies one of its connection's threads. */
static inline unsigned threads_per_connection(bool charges_by_cgroup)
{
    return charges_by_cgroup ? 32 : clamp_u64(128 / kernel_connections(false), 4, 16);
}

static inline size_t kernel_threads(bool charges_by_cgroup)
{
    return (size_t)kernel_connections(charges_by_cgroup) *
           threads_per_connection(charges_by_cgroup);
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
    char version[32];
    uint8_t has_app_table, has_tuning;
    struct app_table app_table;
    struct tuning tuning;
    struct nbd_attachment attachment;
};

/* Whether the request is of this version, and safe to apply. */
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
