/*
 * Points an XRC receive QP's responder at the SRQ that a request names. The responder then executes
 * the request as for a QP that was created with that SRQ, in that SRQ's context. Only the engine's
 * thread calls these functions.
 */
#pragma once

#include "host/nic/verbs/qp.h"

/* Returns NULL unless the QP's domain has an SRQ of this number. */
struct srq *xrc_find_srq(const struct qp *qp, uint32_t number);

/*
 * Returns false, having changed nothing, if the domain has no such SRQ, or if the QP is in the
 * middle of a message for another SRQ.
 */
bool xrc_select(struct qp *qp, uint32_t number, bool is_mid_message);

/* Makes the QP forget its SRQ, and any receive that it has taken from that SRQ. */
void xrc_deselect(struct qp *qp);

/* Deselects an SRQ that is being destroyed, in every QP. */
void xrc_deselect_all(struct srq *srq);
