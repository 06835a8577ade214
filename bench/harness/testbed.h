/*
 * Runs a daemon in a temporary folder, so that a measurement never meets the user's tenants. Only
 * one testbed can run at a time, because it sets $FAIRVERBS_DIR for the whole process. A function
 * that fails has logged the cause, and returns a negative errno.
 */
#pragma once

#include "ipc/client.h"
#include "tools/common/child.h"

#define TESTBED_DEVICE "fv0"
#define TESTBED_OTHER_DEVICE "fv1"
/* On this port, loads that sleep on events leave a machine with two cores time to spare. */
#define TESTBED_SLOW_PROFILE "connectx6/100"
#define TESTBED_SLOW_RATE_BPS UINT64_C(1000000000) /* That profile's link rate. */

struct port_setup {
    enum isolation isolation;
    uint64_t link_rate_bps;     /* Zero: as fast as memory, or as the profile has it. */
    const char *profile;        /* The value of the daemon's --profile, or NULL. */
    struct port_model model;    /* Members that are not zero override the profile. */
    uint64_t latency_target_ns; /* Zero: none. */
    bool has_other_device;      /* The daemon has a second device with the same port. */
};

struct testbed {
    char fairverbs[PATH_MAX]; /* The path of `fairverbs`. */
    struct child daemon;
    int socket;    /* Connected to the daemon, for reading its status. */
    pid_t cleaner; /* A process that removes the folder, even if this program is killed. */
    int cleaner_pipe;
};

/* Call testbed_stop() even if it fails. */
int testbed_start(struct testbed *testbed, const struct port_setup *setup);

/*
 * Returns `error`, the measurement's result. If that is 0, fails unless the daemon exits cleanly.
 */
int testbed_stop(struct testbed *testbed, int error);

/* As client_read_status(). */
int testbed_read_status(struct testbed *testbed, struct status *status);

/* A tenant's counters. They are zero before the tenant opens the device, and after it exits. */
struct tenant_counters testbed_find_counters(const struct status *status, const char *tenant);
