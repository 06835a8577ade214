/*
 * The settings that slow a software port down: its link rate, the model of a NIC's timing, and
 * profiles, which set several of those at once. The daemon and each device take the same keys. The
 * module has no state.
 */
#pragma once

#include "abi/device_traits.h"
#include "base/log.h"

#define PORT_TIMING_KEYS \
    "profile, link-rate, link-message-rate, qp-message-rate, link-delay, qp-cache"

/* In each member, zero means that the setting is off. */
struct port_timing {
    uint64_t link_rate_bps;
    struct port_model model;
};

/* What was given for the daemon, or for one device. */
struct port_timing_settings {
    struct port_timing keys; /* The values of single keys, which override the profile's. */
    struct port_timing profile;
};

/* Returns 0, -ENOENT for a key that is not in PORT_TIMING_KEYS, or -EINVAL with the expected form.
 */
int port_timing_set(struct port_timing_settings *settings, const char *key, const char *text,
                    struct reason *reason);

/* Returns the name of one key that was given, or NULL. */
const char *port_timing_find_key(const struct port_timing_settings *settings);

/* Returns a device's timing. A device's own settings override the daemon's. */
struct port_timing port_timing_resolve(const struct port_timing_settings *device,
                                       const struct port_timing_settings *daemon);
