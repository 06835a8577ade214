/* HDR */
#pragma once

#include <infiniband/verbs.h>

/* Points the QP's ibv_wr_* functions at its `builder`. */
void soft_wr_ex_install(struct ibv_qp_ex *verbs);
