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
