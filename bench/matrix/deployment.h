/*
 * Where a matrix runs: the hosts, the device, and the daemon that isolates. A function that fails
 * has logged the cause, and returns a negative errno.
 */
#pragma once

#include "bench/harness/testbed.h"
#include "bench/matrix/catalogue.h"

#define DEPLOYMENT_TEXT_SIZE 256
#define DEPLOYMENT_DEFAULT_LAUNCHER "ssh -o BatchMode=yes -l {user} -- {host}"

enum host_role {
    HOST_SENDER,
    HOST_RECEIVER,
    HOST_COUNT,
};

/* The settings of one side: the victim or the attacker. */
struct side_config {
    char user[DEPLOYMENT_TEXT_SIZE], device[DEPLOYMENT_TEXT_SIZE];
    /* The launcher logs in to `hosts`, and the loads connect to `addresses`. */
    char hosts[HOST_COUNT][DEPLOYMENT_TEXT_SIZE], addresses[HOST_COUNT][DEPLOYMENT_TEXT_SIZE];
    int64_t gid_index, tos, port; /* Negative: not given. */
};

struct deployment {
    /* What the user asks for. */
    struct side_config sides[SIDE_COUNT];
    bool is_remote;         /* The loads run on the two hosts of --config. */
    const char *launcher;   /* A command that takes a line for a shell as its last argument. */
    char program[PATH_MAX]; /* The path of `fairverbs`, which is the same on every host. */
    char monitor_key[DEPLOYMENT_TEXT_SIZE];
    bool is_unisolated; /* The loads run without `fairverbs run`. */
    bool wants_own_daemon;
    bool wants_no_profile; /* The own daemon's port is as fast as memory unless it has a rate. */
    struct port_setup own_port;
    bool is_verbose;

    /* Set by deployment_open(). */
    bool has_own_daemon, has_accounts; /* With accounts, each side runs with --account. */
    struct testbed testbed;
    struct port_status
        running_port; /* The running daemon's software port. Zeroed if there is none. */
};

struct deployment deployment_default(void);

bool deployment_uses_real_device(const struct deployment *deployment);

/* Starts a daemon if one is needed. Call deployment_close() even after an error. */
int deployment_open(struct deployment *deployment);
int deployment_close(struct deployment *deployment, int error);

/*
 * Describes the control of a deployment that has been opened: a daemon of the test's own, with the
 * same port and with isolation off. Returns false if there can be no control. That is so for other
 * hosts, for another system's isolation, and for a real device under the running daemon, where
 * unrestrained attackers would hurt that daemon's tenants.
 */
bool deployment_derive_control(const struct deployment *tested, struct deployment *control);

/* Whether an opened deployment is known to use a software port that has a link rate. */
static inline bool deployment_is_slowed(const struct deployment *deployment)
{
    return deployment->own_port.profile || deployment->own_port.link_rate_bps ||
           deployment->running_port.link_rate_bps;
}

/* Describes the isolation for a report. */
struct reason deployment_describe_isolation(const struct deployment *deployment);
