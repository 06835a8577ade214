/* ibv_bind_mw() as a work request, for fv0 and for a gated QP of any device. It has no state. */
#pragma once

#include <infiniband/verbs.h>

/* Posts IBV_WR_BIND_MW by ibv_post_send(). Returns 0 or a positive errno. */
int bind_mw_by_post(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);
