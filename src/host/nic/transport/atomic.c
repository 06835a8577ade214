#include "host/nic/transport/atomic.h"

#include "host/nic/memory/dma.h"
#include "host/nic/transport/responder.h"

static enum verdict start(struct atomic_state *state, struct qp *responder,
                          const struct atomic_request *request)
{
    uint8_t completion = request->message->operation->completion;
    enum bounce_kind kind = completion == IBV_WC_FETCH_ADD   ? BOUNCE_FETCH_ADD
                            : completion == IBV_WC_COMP_SWAP ? BOUNCE_COMPARE_SWAP
                                                             : BOUNCE_SWAP;
    struct span word;
    enum verdict verdict =
        responder ? responder_locate_word(responder, request->message, &word) : VERDICT_NO_RESPONSE;

    if (verdict != VERDICT_DONE)
        return verdict;
    dma_queue_drop_fetches(request->dma);
    if (word.direct)
        state->original = operands_apply(&request->operands, kind, (_Atomic uint64_t *)word.direct);
    else if (!dma_fetch_atomically(request->dma, &word, kind, &request->operands, request->tag))
        return VERDICT_BLOCKED;
    responder_advance(responder, request->message, 0, word.size);
    state->is_applied = true;
    return VERDICT_DONE;
}

enum verdict atomic_apply(struct atomic_state *state, struct qp *responder,
                          const struct atomic_request *request)
{
    enum verdict verdict = state->is_applied ? VERDICT_DONE : start(state, responder, request);
    uint32_t size = sizeof(state->original);

    if (verdict != VERDICT_DONE || list_is_empty(&request->dma->fetches))
        return verdict;

    /* The tenant applied the atomic, and returns the original value through the bounce buffer. */
    const uint8_t *fetched = dma_fetched(request->dma, &size);
    if (!fetched)
        return VERDICT_BLOCKED;
    copy_once(&state->original, fetched, sizeof(state->original));
    dma_queue_drop_fetches(request->dma);
    return VERDICT_DONE;
}

enum verdict atomic_execute(struct qp *qp, struct qp *peer, uint32_t *size)
{
    struct requester *requester = &qp->requester;
    struct atomic_request request = {&requester->message, requester->work.operands, &requester->dma,
                                     requester->executed};
    struct dma_write_info info = {.tag = requester->executed, .qp_handle = qp->handle};
    struct span result = {.size = *size};

    if (requester->work.operation->kind == OPERATION_ATOMIC_WRITE)
        return atomic_apply(&requester->atomic, peer, &request);
    if (!mr_lookup_resolve_list(&requester->lookup, requester->work.sges, requester->offset,
                                IBV_ACCESS_LOCAL_WRITE, &result))
        return VERDICT_LOCAL_PROTECTION;

    enum verdict verdict = atomic_apply(&requester->atomic, peer, &request);
    if (verdict != VERDICT_DONE)
        return verdict;
    *size = dma_write(&requester->dma, &result,
                      (const uint8_t *)&requester->atomic.original + requester->offset, &info);
    return *size ? VERDICT_DONE : VERDICT_BLOCKED;
}
