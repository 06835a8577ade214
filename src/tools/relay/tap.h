/*
 * The tap device in the relay's network namespace. The device exists as long as its descriptor is
 * open. Each function that returns an int returns 0, or a negative errno with the cause.
 */
#pragma once

#include "abi/ip_interface.h"
#include "base/log.h"

struct tap_device {
    int fd; /* Non-blocking. A struct virtio_net_hdr precedes each frame. */
    uint32_t index;
    struct ip_settings settings; /* Those in force, which are zero at first. */
};

int tap_create(struct tap_device *tap, const char *name, struct reason *reason);

/* Changes the device's addresses, MTU and default route, and brings it and the loopback up. */
int tap_configure(struct tap_device *tap, const struct ip_settings *settings,
                  struct reason *reason);

/* Without a carrier, programs see that the link is down. */
void tap_set_carrier(const struct tap_device *tap, bool has_carrier);
