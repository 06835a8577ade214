/*
 * The daemon's settings. One table of options defines the flags, the keys of the file's [daemon]
 * section, and the help text. The main thread parses the settings before any other thread starts.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "abi/device_traits.h"
#include "abi/pages.h"
#include "abi/tenant_spec.h"
#include "config/cluster_settings.h"
#include "config/device_settings.h"
#include "config/operators.h"
#include "config/options.h"
#include "config/rulebook.h"

struct settings {
    struct device_settings devices[LIMIT_DEVICES]; /* The next fields supply their defaults. */
    uint32_t device_count;
    /*
     * No setting asked for or against a software device, so fv0 exists only without a real device.
     */
    bool has_no_device_choice;
    enum isolation isolation;
    struct port_timing_settings timing_settings;
    struct udp_address address; /* Without a UDP port, devices reach only this host. */
    struct peer_list peers;
    struct udp_address metrics;        /* Without a port, no metrics are served. */
    struct governor_settings governor; /* For every port. Each port sets its own `shaping`. */
    struct cluster_settings cluster;
    struct operator_origins operators_from;
    char secret_path[PATH_MAX]; /* Empty: the default site secret. */
    int engine_cpu;             /* A core's number, ENGINE_CPU_AUTO or ENGINE_CPU_NONE. */
    bool is_for_swap;
    uint64_t idle_exit_ns;     /* Zero: never exit for being idle. */
    char state_path[PATH_MAX]; /* Empty: the default path. */
    const char *file_path;     /* NULL: there is no configuration file. */
    bool only_checks, print_version;
    int argc; /* The command line, which overrides the file at a reload too. */
    char **argv;

    /* From the file. */
    struct rulebook rulebook;
    uint64_t fixed_digest; /* A hash of the settings that a reload cannot change. */
};

/*
 * Applies the defaults, then the file, and then the command line. PeRF's variables fill in what
 * neither has set. The caller must call rulebook_free() whatever the outcome.
 */
enum options_outcome settings_parse(struct settings *settings, int argc, char **argv);

/*
 * For a reload: reads the file of `running` into `loaded`, and applies the command line. Returns 0,
 * or a negative errno with the cause. The caller must call rulebook_free() whatever the outcome.
 */
int settings_read_again(const struct settings *running, struct settings *loaded,
                        struct reason *reason);

/* The mode of a software device, which is never ISOLATION_AUTO. */
enum isolation settings_isolation_of(const struct settings *settings,
                                     const struct device_settings *device);

/* The speed of the slowest port whose speed is known, or zero. */
uint64_t settings_slowest_port_bps(const struct settings *settings);

/* The rest is for reading the configuration file. */

void settings_init(struct settings *settings);
/* Finds the device, or adds it. Returns NULL with the cause on failure. */
struct device_settings *settings_get_device(struct settings *settings, const char *name,
                                            struct reason *reason);
/* Sets a key of the [daemon] section. Returns 0, or a negative errno with the cause. */
int settings_set(struct settings *settings, const char *key, const char *value,
                 struct reason *reason);
