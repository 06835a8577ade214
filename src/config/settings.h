/* The daemon's settings, and the one table that names, parses and describes them. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "abi/isolation.h"
#include "abi/pages.h"
#include "abi/tenant_limits.h"
#include "config/cluster_settings.h"
#include "config/device_settings.h"
#include "config/operators.h"
#include "config/options.h"
#include "config/rulebook.h"

struct settings {
    struct device_settings devices[LIMIT_DEVICES]; /* Filled in from the next fields. */
    uint32_t device_count;
    /* Nothing asked for a software device or for none, so fv0 is only for a host with no real one.
     */
    bool has_no_device_choice;
    enum isolation isolation;
    uint64_t link_rate_bps;     /* Zero: as fast as memory. */
    struct udp_address address; /* With no port: devices reach only this host. */
    struct peer_list peers;
    struct udp_address metrics;        /* With no port: none are served. */
    struct governor_settings governor; /* For every port, apart from `shaping`. */
    struct cluster_settings cluster;
    struct operator_origins operators_from;
    char secret_path[PATH_MAX]; /* Empty: the default site secret. */
    int engine_cpu;
    bool is_for_swap;
    uint64_t idle_exit_ns;     /* Zero: stay. */
    char state_path[PATH_MAX]; /* Empty: the usual. */
    const char *file_path;     /* NULL: there is no configuration file. */
    bool only_checks, print_version;

    /* From the file. */
    struct rulebook rulebook;
    uint64_t fixed_digest; /* Of what a reload cannot change. */
};

/*
 * Starts from the defaults, and applies the file, the command line over that, and PeRF's variables
 * where both are silent. Whatever the outcome, call rulebook_free().
 */
enum options_outcome settings_parse(struct settings *settings, int argc, char **argv);

/* The speed of the slowest port that is known to have one, or zero. */
uint64_t settings_slowest_port_bps(const struct settings *settings);

/* For the file's reader. Each returns NULL, or a negative errno, with the cause. */

void settings_init(struct settings *settings);
struct device_settings *settings_get_device(struct settings *settings, const char *name,
                                            struct reason *reason);
int settings_set(struct settings *settings, const char *key, const char *value,
                 struct reason *reason);
