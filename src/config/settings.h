/* The daemon's settings, and the one table that names, parses and describes them. */
#pragma once

#include <stdbool.h>

#include "abi/isolation.h"
#include "abi/limits.h"
#include "config/options.h"

enum {
    ENGINE_CPU_AUTO = -2, /* The last core that the daemon may use, while cores are short. */
    ENGINE_CPU_NONE = -1,
};

struct settings {
    char devices[LIMIT_DEVICES][LIMIT_NAME_SIZE];
    uint32_t device_count;
    enum isolation isolation;
    uint64_t link_rate_bps; /* Zero: as fast as memory. */
    int engine_cpu;
    uint64_t idle_exit_ns; /* Zero: stay. */
    bool print_version;
};

/* Starts from the defaults, and applies the command line. */
enum options_outcome settings_parse(struct settings *settings, int argc, char **argv);
