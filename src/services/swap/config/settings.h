/*
 * An export's settings. The command passes them to the plugin as raw bytes, so they hold no
 * pointers. They do not change once the export runs.
 */
#pragma once

#include <sys/un.h>

#include "services/adapter/address.h"
#include "services/swap/config/tuning.h"
#include "services/swap/protocol/handshake.h"

#define MAX_SERVERS 16
#define MAX_REPLICAS 4
#define MAX_PARTITIONS 64
#define MAX_EXPORT_BYTES (2048 * GIB) /* For all partitions together. */
#define KERNEL_REQUEST_BYTES (128 * KIB)
#define NBD_DEVICE_SIZE 32
#define SOCKET_PATH_SIZE sizeof(((struct sockaddr_un *)0)->sun_path)

/* One NBD export. The shared partition has an empty name. */
struct partition_settings {
    struct app_config config;
    uint64_t size_bytes;
};

struct export_settings {
    char release[32]; /* The plugin refuses settings from another release. */
    char socket[SOCKET_PATH_SIZE];
    int ready_fd; /* Where the plugin tells its supervisor that it is ready. */
    int state_id;
    pid_t supervisor;

    bool is_dram;
    uint32_t server_count, replicas;
    struct {
        char text[300];
        struct address address;
    } servers[MAX_SERVERS];
    struct swap_secret secret;
    uint64_t patience_ns; /* How long a request waits for a server to come back. */

    uint32_t partition_count;
    struct partition_settings partitions[MAX_PARTITIONS];
    bool is_for_swap;
    bool charges_by_cgroup; /* Otherwise the kernel's requests are charged by core. */
    char unsafe_devices[16][IBV_SYSFS_NAME_MAX]; /* Devices whose daemon may be swapped out. */
    struct switches switches;
    struct tuning tuning;
};
