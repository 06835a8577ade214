#include "host/nic/transport/loopback.h"

#include "host/nic/memory/dma.h"
#include "host/nic/transport/loopback_capture.h"
#include "host/nic/transport/source.h"
#include "host/nic/verbs/directory.h"

bool loopback_is_reachable(const struct qp *qp, const struct qp *peer)
{
    return qp->acl.path.network == peer->context->vport.network &&
           !qp->context->tenant->faults.port_is_down && !peer->context->tenant->faults.port_is_down;
}

/* On the physical network, any of this host's addresses reaches any QP. */
static bool is_addressed_by(const struct qp *qp, const struct qp *sender)
{
    const struct vport *vport = &qp->context->vport;

    return sender->peer_is_local && sender->acl.path.network == vport->network &&
           (!vport->network || gid_equals(qp_peer_address(sender), &vport->address));
}

struct qp *loopback_find_peer(struct qp *qp)
{
    struct engine *engine = qp->context->engine;
    struct requester *requester = &qp->requester;

    /* Only an engine_call() can create, connect or destroy a QP, or take a port down. */
    if (likely(requester->peer_epoch == engine->epoch))
        return requester->peer;

    struct qp *peer =
        qp->peer_is_local ? directory_find_qp(qp->context->nic, qp->attributes.dest_qp_num) : NULL;
    bool is_mutual = peer && peer->type == transport_peer_type(qp->type) &&
                     is_addressed_by(qp, peer) && is_addressed_by(peer, qp) &&
                     peer->attributes.dest_qp_num == qp->number;
    requester->peer_epoch = engine->epoch;
    requester->peer = is_mutual && loopback_is_reachable(qp, peer) ? peer : NULL;
    requester->dma.peer = requester->peer ? peer->context->tenant : NULL;
    qp->is_hooked = packet_hook_is_active(qp_hook(qp)) ||
                    (requester->peer && packet_hook_is_active(qp_hook(peer)));
    return requester->peer;
}

static enum verdict execute_send_or_write(struct qp *qp, struct qp *peer, uint32_t *size)
{
    struct requester *requester = &qp->requester;
    struct fragment fragment = {.offset = requester->offset,
                                .size = *size,
                                .dma = &requester->dma,
                                .tag = requester->executed};
    bool is_staged = false;
    enum verdict verdict = source_find(qp, &fragment, !requester->capture_mtu, &is_staged);

    if (unlikely(verdict != VERDICT_DONE))
        return verdict;
    if (unlikely(!peer))
        return VERDICT_NO_RESPONSE;

    verdict = responder_place(peer, &requester->message, &fragment);
    if (unlikely(requester->capture_mtu) && verdict == VERDICT_DONE)
        loopback_capture_add(qp, peer, fragment.data, fragment.size);
    /*
     * If the QP is its own peer, a CQ overrun may just have stopped the QP and dropped its fetches.
     */
    if (verdict == VERDICT_DONE && is_staged && qp->state == IBV_QPS_RTS)
        dma_use_fetched(&requester->dma, fragment.size);
    *size = fragment.size;
    return verdict;
}

static enum verdict execute_read(struct qp *qp, struct qp *peer, uint32_t *size)
{
    struct requester *requester = &qp->requester;
    struct span from = {.size = *size};

    if (unlikely(!peer))
        return VERDICT_NO_RESPONSE;

    enum verdict verdict =
        responder_locate_read(peer, &requester->message, requester->offset, &from);
    if (verdict != VERDICT_DONE)
        return verdict;
    if (from.size) {
        bool pulls = unlikely(!from.direct) && !requester->capture_mtu &&
                     dma_can_pull(&requester->dma, &from, requester->work.size);
        const uint8_t *data = from.direct || pulls
                                  ? from.direct
                                  : source_read_staged(qp, peer, requester->offset, &from);
        struct dma_write_info info = {.tag = requester->executed, .qp_handle = qp->handle};
        struct span to = {.size = from.size};

        if (!data && !pulls)
            return VERDICT_BLOCKED;
        if (unlikely(!mr_lookup_resolve_list(&requester->lookup, requester->work.sges,
                                             requester->offset, IBV_ACCESS_LOCAL_WRITE, &to)))
            return VERDICT_LOCAL_PROTECTION;
        *size = pulls ? dma_pull(&requester->dma, &to, &from, &info)
                      : dma_write(&requester->dma, &to, data, &info);
        if (!*size)
            return VERDICT_BLOCKED;
        if (unlikely(requester->capture_mtu))
            loopback_capture_add(qp, peer, data, *size);
        if (!from.direct && !pulls)
            dma_use_fetched(&requester->dma, *size);
    } else if (unlikely(requester->capture_mtu)) {
        loopback_capture_add(qp, peer, NULL, 0);
    }
    responder_advance(peer, &requester->message, requester->offset, *size);
    return VERDICT_DONE;
}

enum verdict loopback_transfer(struct qp *qp, struct qp *peer, uint32_t *size)
{
    return operation_is_read(qp->requester.work.operation) ? execute_read(qp, peer, size)
                                                           : execute_send_or_write(qp, peer, size);
}
