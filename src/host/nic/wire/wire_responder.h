/*
 * Passes request packets to a QP's responder, and sends the ACKs, NAKs and responses.
 * roce/receiver.h tracks the PSNs. Requests are executed strictly in order, so all of a READ's
 * responses are sent before the next request begins. Only the engine's thread calls these
 * functions.
 */
#pragma once

#include "host/nic/link/inbox.h"
#include "host/nic/verbs/qp.h"

void wire_responder_init(struct qp *qp);

/* Call this once for each request packet, before wire_responder_execute(). */
void wire_responder_begin(struct qp *qp, const struct packet *packet);

/*
 * Executes one step of a request packet. After VERDICT_BLOCKED or VERDICT_UNFINISHED, the same
 * packet must be passed again.
 */
enum verdict wire_responder_execute(struct qp *qp, const struct rx_packet *rx_packet);

/*
 * Call this at the end of a turn. Sends any ACK or NAK that is due, but acknowledges only the
 * packets whose bytes have landed.
 */
void wire_responder_acknowledge(struct qp *qp);

/*
 * Sends the last ACK or NAK of a QP that is no longer ready, once, and enters TIME-WAIT. Waits for
 * staged writes to land first, unless `is_closing` says that the QP is being reset or destroyed.
 */
void wire_responder_send_final_ack(struct qp *qp, bool is_closing);
