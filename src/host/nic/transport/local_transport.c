#include "host/nic/transport/local_transport.h"

#include "host/nic/transport/atomic.h"
#include "host/nic/transport/datagram.h"
#include "host/nic/transport/loopback.h"
#include "host/nic/transport/loopback_capture.h"
#include "host/nic/transport/responder.h"

/* Capturing costs several copies and a step cannot be interrupted, so steps are kept short. */
#define CAPTURE_PIECE_BYTES (8 * KIB)

/* Loopback has no packets, so an injected loss drops a whole attempt at a request. */
static bool is_dropped_by_fault(struct qp *qp, struct qp *peer)
{
    struct requester *requester = &qp->requester;

    if (!requester->has_action)
        requester->has_action = packet_hook_choose_action(
                                    qp_hook(qp), peer ? qp_hook(peer) : NULL) != PACKET_ACTION_DROP;
    return !requester->has_action;
}

static enum verdict execute(struct qp *qp, struct qp *peer, uint32_t *size)
{
    const struct requester *requester = &qp->requester;

    switch (requester->work.operation->kind) {
    case OPERATION_TRANSFER:
        return loopback_transfer(qp, peer, size);
    case OPERATION_FLUSH:
        return peer ? responder_execute_flush(peer, &requester->message, &requester->work.flush)
                    : VERDICT_NO_RESPONSE;
    default:
        return atomic_execute(qp, peer, size);
    }
}

/* Executes one step of a request on a connected QP. */
static enum verdict send_step(struct qp *qp, struct qp *peer, uint32_t *size)
{
    const struct requester *requester = &qp->requester;
    bool is_transfer = requester->work.operation->kind == OPERATION_TRANSFER;

    if (qp->is_hooked && requester->offset == 0 && !requester->atomic.is_applied &&
        is_dropped_by_fault(qp, peer))
        return VERDICT_NO_RESPONSE;
    if (requester->capture_mtu)
        *size = min_u64(*size, CAPTURE_PIECE_BYTES);

    enum verdict verdict = execute(qp, peer, size);
    if (requester->capture_mtu && verdict != VERDICT_DONE)
        loopback_capture_add_verdict(qp, peer, verdict);
    else if (requester->capture_mtu && !is_transfer && requester->offset == 0)
        loopback_capture_add_exchange(qp, peer);
    return verdict;
}

/* On UC, a message that the responder does not accept is lost, and the sender is not told. */
static enum verdict send_unreliably(struct qp *qp, struct qp *peer, uint32_t *size)
{
    struct requester *requester = &qp->requester;
    uint32_t allowed = *size;

    if (!requester->is_lost) {
        enum verdict verdict = send_step(qp, peer, size);

        if (verdict == VERDICT_DONE || verdict == VERDICT_BLOCKED ||
            verdict == VERDICT_LOCAL_PROTECTION)
            return verdict;
        requester->is_lost = true;
        if (verdict == VERDICT_RNR)
            peer->context->tenant->counters.dropped_packets++;
        else
            qp->context->tenant->counters.undeliverable_messages++;
    }
    *size = allowed;
    return VERDICT_DONE;
}

/* An atomic, an ATOMIC WRITE and a FLUSH each act as if they were fenced. */
static enum verdict send_reliably(struct qp *qp, struct qp *peer, uint32_t *size)
{
    const struct requester *requester = &qp->requester;

    if (requester->work.operation->kind != OPERATION_TRANSFER &&
        requester_has_unfinished(requester))
        return VERDICT_BLOCKED;
    return send_step(qp, peer, size);
}

static enum ibv_wc_status prepare_connected(struct qp *qp)
{
    if (qp->is_hooked)
        loopback_capture_begin(qp, qp->requester.peer);
    return IBV_WC_SUCCESS;
}

const struct transport_ops local_transport_rc = {.prepare = prepare_connected,
                                                 .send = send_reliably};
const struct transport_ops local_transport_uc = {.prepare = prepare_connected,
                                                 .send = send_unreliably};
const struct transport_ops local_transport_ud = {.prepare = datagram_prepare,
                                                 .send = datagram_send};
