/* Sending a QP's requests as packets, and completing them by what comes back. */
#pragma once

#include "host/nic/wire/wire.h"

void wire_requester_init(struct qp *qp);
void wire_requester_stop(struct qp *qp);

/* As loopback_transfer(), for one packet of a transfer or an atomic on RC or UC. */
enum verdict wire_requester_send(struct qp *qp, struct qp *peer, uint32_t *size);

/* Sends the datagram that the requester has gathered, to or by way of that host. */
enum verdict wire_requester_send_datagram(struct qp *qp, const union ibv_gid *host);

/* Takes an ACK, a NAK or a response. Returns false if it must be given again, once woken. */
bool wire_requester_receive(struct qp *qp, const struct packet *packet);

/* Brings the requester's `answered` up to date. Call when it has ended a request. */
void wire_requester_update_acked(struct qp *qp);

static inline bool wire_requester_is_resending(const struct qp *qp)
{
    const struct sender *sender = &qp->wire->requester.sender;

    return sender->next != sender->furthest;
}

/* The requester's part of a turn. */
enum job_outcome wire_requester_run(struct qp *qp);
