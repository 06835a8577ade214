/*
 * Giving the responder the requests that come as packets, and answering them. They are executed
 * strictly in order, so a READ's responses have all left before the next request begins.
 */
#pragma once

#include "host/nic/link/inbox.h"
#include "host/nic/verbs/qp.h"

void wire_responder_init(struct qp *qp);

/* Call when a request is first taken up. */
void wire_responder_begin(struct qp *qp, const struct packet *packet);

/* Goes on with it. VERDICT_BLOCKED and VERDICT_UNFINISHED say that it must be given again. */
enum verdict wire_responder_execute(struct qp *qp, const struct rx_packet *rx_packet);

/* Ends a turn: sends the acknowledgement that is owed, as far as the bytes have landed. */
void wire_responder_acknowledge(struct qp *qp);

/*
 * For a QP that is no longer ready: gives its last answer, once. It waits for staged bytes to land,
 * unless the QP `is_going`, for a reset or for good.
 */
void wire_responder_send_final_ack(struct qp *qp, bool is_closing);
