/* The daemon's devices, as this process last saw them. */
#pragma once

#include "abi/protocol.h"

/* Never freed: programs keep device pointers, and librdmacm tells devices apart by address. */
struct soft_device {
    struct ibv_device verbs;
    /* Providers test whether a device is theirs by reading what lies just past the public part. */
    uint8_t private_to_providers[128];
    struct soft_device *next;
    uint32_t index; /* The daemon's. */
    __be64 guid;
};

static inline struct soft_device *soft_device_of(struct ibv_device *verbs)
{
    return container_of(verbs, struct soft_device, verbs);
}

/* Asks the daemon at `socket` for the device of this name. Returns its index, or a negative errno.
 */
int device_find(int socket, const char *name, struct device_description *description);

/* Whether the device is a software device, and not one of the system's. */
bool soft_owns(const struct ibv_device *device);

/*
 * Adds the daemon's devices to `list`, which has room for LIMIT_DEVICES. Returns how many, or a
 * negative errno if descriptors or memory have run out.
 */
int soft_list_devices(struct ibv_device **list);

int soft_get_device_index(struct ibv_device *device);
__be64 soft_get_device_guid(struct ibv_device *device);
