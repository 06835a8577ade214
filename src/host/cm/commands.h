/* The commands of rdma_user_cm.h, with the kernel's errors. */
#pragma once

#include "host/cm/id.h"

/* For the channel's thread, which does not hold the lock. `reply` comes zeroed. */
void cm_execute(struct cm_channel *channel, const struct cm_request *request,
                struct cm_reply *reply);
