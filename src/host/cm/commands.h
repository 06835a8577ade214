/*
 * Executes the commands of <rdma/rdma_user_cm.h>, with the errors that the kernel's ucma returns.
 * The channel's thread calls this without the manager's lock. Addresses and routes are looked up
 * first, and the command then runs under the lock.
 */
#pragma once

#include "host/cm/id.h"

/* `reply` must be zeroed. */
void cm_execute(struct cm_channel *channel, const struct cm_request *request,
                struct cm_reply *reply);
