/*
 * Sends a QP's requests as packets, and processes the ACKs, NAKs and responses that come back. Only
 * the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/wire/wire.h"

void wire_requester_init(struct qp *qp);
void wire_requester_stop(struct qp *qp);

/* The `send` operation of RC and UC. Each call sends one packet. */
enum verdict wire_requester_send(struct qp *qp, struct qp *peer, uint32_t *size);

/* Sends the datagram that the requester has gathered, to `host` or through a tunnel to `host`. */
enum verdict wire_requester_send_datagram(struct qp *qp, const union ibv_gid *host,
                                          bool replicates);

/*
 * Processes an ACK, a NAK or a response. Returns false if the packet must be passed again after the
 * QP is woken.
 */
bool wire_requester_receive(struct qp *qp, const struct packet *packet);

/* Advances the requester's `acked` over the requests whose PSNs have all been acknowledged. */
void wire_requester_update_acked(struct qp *qp);

static inline bool wire_requester_is_resending(const struct qp *qp)
{
    const struct sender *sender = &qp->wire->requester.sender;

    return sender->next != sender->furthest;
}

/* Runs the requester's part of a turn. */
enum job_outcome wire_requester_run(struct qp *qp);
