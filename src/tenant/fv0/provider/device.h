/*
 * The list of software devices. Any thread may call these functions. Devices are added under
 * process_lock(), and never change afterwards.
 */
#pragma once

#include "abi/protocol.h"

/* Never freed: programs keep device pointers, and librdmacm tells devices apart by address. */
struct soft_device {
    struct ibv_device verbs;
    /* Vendor libraries recognize their devices by reading just past the public struct. */
    uint8_t private_to_providers[128];
    struct soft_device *next;
    uint32_t index; /* The daemon's number for the device. */
    __be64 guid;
};

static inline struct soft_device *soft_device_of(struct ibv_device *verbs)
{
    return container_of(verbs, struct soft_device, verbs);
}

/* Asks the daemon for the device of this name. Returns its index, or -ENODEV. */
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
