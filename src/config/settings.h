/* The daemon's settings, and the one table that names, parses and describes them. */
#pragma once

#include <stdbool.h>

#include "abi/isolation.h"
#include "abi/pages.h"
#include "abi/tenant_limits.h"
#include "config/device_settings.h"
#include "config/options.h"

struct settings {
    struct device_settings devices[LIMIT_DEVICES]; /* Filled in from the next fields. */
    uint32_t device_count;
    enum isolation isolation;
    uint64_t link_rate_bps;     /* Zero: as fast as memory. */
    struct udp_address address; /* With no port: devices reach only this host. */
    struct peer_list peers;
    struct governor_settings governor; /* For every port, apart from `shaping`. */
    int engine_cpu;
    uint64_t idle_exit_ns; /* Zero: stay. */
    bool print_version;
};

/* Starts from the defaults, and applies the command line, and PeRF's variables where it is silent.
 */
enum options_outcome settings_parse(struct settings *settings, int argc, char **argv);
