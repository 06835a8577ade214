/* A connection's capture: a tap on its user's account, and the ring that the client has shared. */
#pragma once

#include "host/nic/control/command.h"
#include "host/policy/registry.h"

/* Zeroed memory is one that is not open. */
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
