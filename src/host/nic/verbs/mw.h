/*
 * Binds and invalidates memory windows. A window is a `struct mr`, so one check serves every key.
 * Only the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/verbs/qp.h"

/* Returns false, having changed nothing, if the bind breaks a rule. */
bool mw_bind(const struct qp *qp, const struct send_wqe *wqe, const struct binding *binding);

/*
 * Returns the window of type 2 that has this key if the QP may invalidate the window, or else NULL.
 */
struct mr *mw_find_to_invalidate(const struct qp *qp, uint32_t key, bool is_remote);
void mw_invalidate(struct mr *mw);
