/* HDR */
#pragma once

#include <infiniband/verbs.h>

/* It posts by the context's own pointer, so it serves a gated QP of any device too. */
int bind_mw_by_post(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);
