/* Where a matrix runs: the hosts, the device, and what isolates. Errors are as in child.h. */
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

/* The victim's or the attacker's. */
struct side_config {
    char user[DEPLOYMENT_TEXT_SIZE], device[DEPLOYMENT_TEXT_SIZE];
    char hosts[HOST_COUNT][DEPLOYMENT_TEXT_SIZE], addresses[HOST_COUNT][DEPLOYMENT_TEXT_SIZE];
    int64_t gid_index, tos, port; /* Negative: not given. */
};

struct deployment {
    /* What the user asks for. */
    struct side_config sides[SIDE_COUNT];
    bool is_remote;
    const char *launcher;   /* Its last argument is a line for a shell. */
    char program[PATH_MAX]; /* `fairverbs`, on every host. */
    char monitor_key[DEPLOYMENT_TEXT_SIZE];
    bool is_unisolated; /* The loads run with no isolation of ours. */
    bool wants_own_daemon;
    struct port_setup own_port;
    bool is_verbose;

    /* What stage_open() finds. */
    bool has_own_daemon, has_accounts;
    struct testbed testbed;
};

struct deployment deployment_default(void);

/* Call stage_close() even if it fails. */
int deployment_open(struct deployment *deployment);
int deployment_close(struct deployment *deployment, int error);

/* In words, for a report. */
struct reason deployment_describe_isolation(const struct deployment *deployment);
