/*
 * Answers librdmacm's queries about an id: its addresses and route, and the attributes for its QP.
 * The caller holds the manager's lock, and passes a zeroed result.
 */
#pragma once

#include "host/cm/id.h"

void cm_query_route(const struct cm_id *id, struct rdma_ucm_query_route_resp *route);

/*
 * Gives the attributes that take the QP to `state`. Returns 0, or -EINVAL if they are not yet
 * known.
 */
int cm_query_qp(const struct cm_id *id, uint32_t state, struct ib_uverbs_qp_attr *qp);
