/*
 * A session's packet capture: a tap on the caller's account, which writes into a ring that the
 * client has shared. The session's thread calls these functions. The tap is attached and detached
 * on the engine's thread.
 */
#pragma once

#include "host/nic/control/command.h"
#include "host/policy/registry.h"

/* Zeroed memory is a capture that is not open. */
struct capture {
    struct nic *nic;
    struct account *account;
    struct segment *segment;
    struct tap tap;
};

/* Answers REQUEST_CAPTURE. Returns 0 or a negative errno. */
int capture_open(struct capture *capture, struct nic *nic, const struct caller *caller,
                 const struct command *command);
void capture_close(struct capture *capture);
