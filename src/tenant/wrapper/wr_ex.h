/* HDR */
#pragma once

#include <infiniband/verbs.h>

/* Replaces the provider's ibv_wr_* functions. Call again after each change of state, because some
 * providers then reinstall their own. */
void gated_wr_ex_install(struct ibv_qp_ex *verbs);
