/*
 * The settings of one software device, from `--device NAME[,KEY=VALUE]...` or from the device's
 * section of the configuration file. The module has no state.
 */
#pragma once

#include "abi/device_traits.h"
#include "abi/network.h"
#include "abi/qos.h"
#include "base/log.h"
#include "config/port_timing.h"

/* As a device's name, this word asks for no software device. */
#define DEVICE_NO_NAME "none"

struct device_settings {
    char name[LIMIT_NAME_SIZE];
    enum isolation isolation; /* ISOLATION_COUNT: use the daemon-wide setting. */
    struct port_timing_settings timing_settings;
    struct port_timing timing;  /* The result of those settings and the daemon's. */
    struct udp_address address; /* Without a UDP port: use the daemon-wide setting. */
    struct device_traits traits;
    struct qos_edit qos;
    bool has_flag; /* A --device option has named the device. */
};

/* These three parse a user's text, and return 0 or -EINVAL with the form that was expected. */
int device_settings_init(struct device_settings *device, const char *name, struct reason *reason);
int device_settings_set(struct device_settings *device, const char *key, const char *value,
                        struct reason *reason);
int device_parse_isolation(const char *text, enum isolation *isolation, struct reason *reason);
