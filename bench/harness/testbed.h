/*
 * A daemon of our own in a temporary folder, so that a measurement never meets the user's tenants.
 * One runs at a time, since $FAIRVERBS_DIR names it. Errors are as in child.h.
 */
#pragma once

#include "ipc/client.h"
#include "tools/common/child.h"

#define TESTBED_DEVICE "fv0"

struct port_setup {
    enum isolation isolation;
    uint64_t link_rate_bps; /* Zero: as fast as memory. */
};

struct testbed {
    char fairverbs[PATH_MAX]; /* The program that runs tenants. */
    struct child daemon;
    int socket;
    pid_t cleaner; /* Removes the folder, however we end. */
    int cleaner_pipe;
};

/* Call testbed_stop() even if it fails. */
int testbed_start(struct testbed *testbed, const struct port_setup *setup);

/* `error` is how the measurement went. If it is 0, returns whether the daemon left cleanly. */
int testbed_stop(struct testbed *testbed, int error);

/* As client_read_status(). */
int testbed_read_status(struct testbed *testbed, struct status *status);
