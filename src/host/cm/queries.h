/* What librdmacm asks about an id: its addresses, and how to set up its QP. */
#pragma once

#include "host/cm/id.h"

/* Each fills an answer that comes zeroed. */
void cm_query_route(const struct cm_id *id, struct rdma_ucm_query_route_resp *route);

/* The attributes that take the QP to `state`. Returns 0, or -EINVAL if they are not yet known. */
int cm_query_qp(const struct cm_id *id, uint32_t state, struct ib_uverbs_qp_attr *qp);
