/* One software device, as `--device NAME[,KEY=VALUE]...` and its section of the file describe it.
 */
#pragma once

#include "abi/device_traits.h"
#include "abi/isolation.h"
#include "abi/network.h"
#include "abi/qos.h"
#include "base/log.h"

/* In place of a name: the daemon is to have no software device. */
#define DEVICE_NO_NAME "none"

struct device_settings {
    char name[LIMIT_NAME_SIZE];
    enum isolation isolation;   /* ISOLATION_COUNT: the daemon's. */
    uint64_t link_rate_bps;     /* Zero: the daemon's. */
    struct udp_address address; /* With no port: the daemon's. */
    struct device_traits traits;
    struct qos_edit qos;
    bool has_flag;
};

/* Each takes a user's text, and returns 0 or -EINVAL with the form that was expected. */
int device_settings_init(struct device_settings *device, const char *name, struct reason *reason);
int device_settings_set(struct device_settings *device, const char *key, const char *value,
                        struct reason *reason);
int device_parse_isolation(const char *text, enum isolation *isolation, struct reason *reason);
int device_parse_link_rate(const char *text, uint64_t *rate_bps, struct reason *reason);
