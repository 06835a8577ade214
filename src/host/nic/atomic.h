/* Atomics between two QPs of one engine. */
#pragma once

#include "host/nic/qp.h"

/* As loopback_transfer(), once every earlier request has completed. The bytes are the result's. */
enum verdict atomic_execute(struct qp *qp, struct qp *peer, uint32_t *size);
