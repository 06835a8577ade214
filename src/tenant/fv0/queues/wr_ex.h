/* The ibv_wr_* functions of a software device's QP. See common/wr_builder.h for locking. */
#pragma once

#include <infiniband/verbs.h>

/* Points the QP's ibv_wr_* functions at its `builder`. */
void soft_wr_ex_install(struct ibv_qp_ex *verbs);
