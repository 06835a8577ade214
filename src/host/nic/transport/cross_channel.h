/*
 * Executes WAIT and ENABLE requests, which abi/cross_channel.h defines. Only the engine's thread
 * calls this.
 */
#pragma once

#include "host/nic/verbs/qp.h"

/* The requester's current request must be a WAIT or an ENABLE. */
enum verdict cross_channel_execute(struct qp *qp);
