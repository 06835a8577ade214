/* One software device, as `--device NAME[,KEY=VALUE]...` describes it. */
#pragma once

#include "abi/device_traits.h"
#include "abi/isolation.h"
#include "abi/network.h"

struct device_settings {
    char name[LIMIT_NAME_SIZE];
    enum isolation isolation;   /* ISOLATION_COUNT: the daemon's. */
    uint64_t link_rate_bps;     /* Zero: the daemon's. */
    struct udp_address address; /* With no port: the daemon's. */
    struct device_traits traits;
};

/* Each takes a user's text, and returns 0 or -EINVAL with the form that was expected. */
int device_settings_parse(struct device_settings *device, const char *text, struct reason *reason);
int device_parse_isolation(const char *text, enum isolation *isolation, struct reason *reason);
int device_parse_link_rate(const char *text, uint64_t *rate_bps, struct reason *reason);
