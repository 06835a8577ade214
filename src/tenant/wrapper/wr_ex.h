/*
 * The ibv_wr_* functions of a gated QP. The provider's own would write to the send queue and bypass
 * the gate. See common/wr_builder.h for locking. The gate's `lock` nests inside the builder's.
 */
#pragma once

#include <infiniband/verbs.h>

/*
 * Replaces the provider's ibv_wr_* functions. Call again after each change of state, because some
 * providers then reinstall their own.
 */
void gated_wr_ex_install(struct ibv_qp_ex *verbs);
