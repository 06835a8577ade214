/* Executing WAIT and ENABLE. abi/cross_channel.h says what they mean. */
#pragma once

#include "host/nic/verbs/qp.h"

/* Executes the requester's current request, which is one of the two. */
enum verdict cross_channel_execute(struct qp *qp);
