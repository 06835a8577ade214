/* A network interface's counters, as `ethtool -S` shows them. Reading them takes no privilege. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define ETHTOOL_NAME_SIZE 33

struct ethtool_counters {
    uint32_t count;
    struct ethtool_counter {
        char name[ETHTOOL_NAME_SIZE];
        uint64_t value;
    } * all; /* The caller frees the array, even after an error. */
};

/* Returns 0 or a negative errno, which is -EOPNOTSUPP if the driver has no counters. */
int ethtool_read(const char *interface, struct ethtool_counters *counters);

bool ethtool_find(const struct ethtool_counters *counters, const char *name, uint64_t *value);
