/* HDR */
#pragma once

#include "tenant/gate/request.h"

/* Forgets all that the QP has in flight, and its completions that have not been polled. */
void reap_discard(struct gate_qp *qp, uint64_t now_ns);
