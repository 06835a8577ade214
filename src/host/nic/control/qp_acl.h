/*
 * Applies the rules of a virtual network to connected QPs. The rules run when a QP is connected,
 * when rdma_cm reports the QP's port, and when the table changes. The data path reads only the
 * resulting sets of denied operations.
 */
#pragma once

#include "host/nic/verbs/directory.h"

/*
 * Recomputes the QP's denied operations and its tunnel. Call this on the engine's thread, when the
 * QP has been given an address. Returns whether any operation is allowed.
 */
bool qp_acl_update(struct qp *qp);

/* Any thread but the engine's may call the functions below. */

/* Runs the rules for every ready QP, a few in each engine_call(), and fails the forbidden QPs. */
void qp_acl_reapply_all(struct nic *nic);

/*
 * Records the rdma_cm connection of the QP with that number, if the QP belongs to `vport`, and runs
 * the rules again.
 */
void qp_acl_set_service(struct nic *nic, const struct vport *vport, uint32_t qp_number,
                        const struct acl_service *service);
