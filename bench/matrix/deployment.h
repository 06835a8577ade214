/* Where a matrix runs: the hosts, the device, and what isolates. Errors are as in child.h. */
#pragma once

#include "bench/harness/testbed.h"
#include "bench/matrix/catalogue.h"

#define STAGE_TEXT_SIZE 256
#define STAGE_USUAL_LAUNCHER "ssh -o BatchMode=yes -l {user} -- {host}"

enum host {
    HOST_SENDER,
    HOST_RECEIVER,
    HOST_COUNT,
};

/* The victim's or the attacker's. */
struct party {
    char user[STAGE_TEXT_SIZE], device[STAGE_TEXT_SIZE];
    char hosts[HOST_COUNT][STAGE_TEXT_SIZE], addresses[HOST_COUNT][STAGE_TEXT_SIZE];
    int64_t gid_index, tos, port; /* Negative: not given. */
};

struct stage {
    /* What the user asks for. */
    struct party parties[SIDE_COUNT];
    bool is_remote;
    const char *launcher;   /* Its last argument is a line for a shell. */
    char program[PATH_MAX]; /* `fairverbs`, on every host. */
    char monitor_key[STAGE_TEXT_SIZE];
    bool is_bare; /* The loads run with no isolation of ours. */
    bool wants_own_daemon;
    struct port_setup own_port;
    bool is_verbose;

    /* What stage_open() finds. */
    bool has_own_daemon, has_accounts;
    struct testbed testbed;
};

struct stage stage_default(void);

/* Call stage_close() even if it fails. */
int stage_open(struct stage *stage);
int stage_close(struct stage *stage, int error);

/* In words, for a report. */
struct reason stage_describe_isolation(const struct stage *stage);
