/*
 * Connects the kernel's NBD driver to an export, through the driver's netlink interface. The
 * functions need CAP_SYS_ADMIN. Each returns 0, or a negative errno with the cause.
 *
 * While a device has no connection, its new requests wait. The kernel sends a request that was in
 * flight again only when the request times out, and it first closes that request's connection.
 */
#pragma once

#include "services/swap/export/control.h"

#define NBD_DEVICE_PREFIX "/dev/nbd"

/* One partition of one export. */
struct nbd_target {
    const char *socket, *name;
    int state_id; /* The kernel takes new connections only for the same state and name. */
};

/* Whether this process has the capability. */
bool nbd_device_is_permitted(void);

/* Whether `path` is /dev/nbdN. If so, sets `*device` to N. */
bool nbd_device_parse(const char *path, uint32_t *device);

/* Sets up a free device with `queues` connections. */
int nbd_device_connect(const struct nbd_target *target, uint32_t queues, uint32_t *device,
                       struct reason *reason);

/*
 * Replaces the device's first dead connection, if it has any. Returns -ENODEV if the device is no
 * longer the target's.
 */
int nbd_device_reconnect(const struct nbd_target *target, uint32_t device, struct reason *reason);

/* Fails the requests that are waiting. */
int nbd_device_disconnect(uint32_t device, struct reason *reason);

/*
 * The state that the device was connected for. Negative if the device is free, belongs to another
 * program, or the kernel is older than 5.14.
 */
int nbd_device_find_state(uint32_t device);
