/*
 * The operations in which transports differ. A QP gets its table when the QP is created or given an
 * address, from the QP's type and from whether the QP can reach another host. RC transfers within
 * the host bypass `prepare` and `send`: the requester calls loopback_transfer() directly.
 *
 * Only the engine's thread calls these operations.
 */
#pragma once

#include "host/nic/port/job.h"
#include "host/nic/verbs/operation.h"

struct qp;

struct transport_ops {
    /* Checks a request that has just been loaded and that goes to a responder. May be NULL. */
    enum ibv_wc_status (*prepare)(struct qp *qp);

    /*
     * Sends up to `*size` bytes of the requester's current request, from its current offset, and
     * leaves in `*size` how many bytes were sent. `peer` is the connected QP on this host, or NULL.
     */
    enum verdict (*send)(struct qp *qp, struct qp *peer, uint32_t *size);

    /* The operations below are NULL unless the QP has a wire, that is, can reach another host. */

    /* Runs one turn of a QP in RTR or RTS. The QP may fail during the turn. */
    enum job_outcome (*run)(struct qp *qp);

    /* Sends the gathered datagram of a UD QP to, or by way of, another host. With `replicates`, the
     * host is a service node. */
    enum verdict (*send_datagram)(struct qp *qp, const union ibv_gid *host, bool replicates);

    /* Whether the next packet is a retransmission. */
    bool (*is_resending)(const struct qp *qp);

    /* Called when an RC requester has sent the whole of a request. */
    void (*end_request)(struct qp *qp);

    /*
     * Drops the timers, received packets and share of the congestion window of a QP that stops
     * being ready.
     */
    void (*stop)(struct qp *qp);

    /* Sends a stopped QP's last ACK or NAK. `is_closing` means that the QP gets no more turns. */
    void (*send_final_ack)(struct qp *qp, bool is_closing);
};
