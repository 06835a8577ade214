#include "host/nic/transport/atomic.h"

#include "host/nic/memory/dma.h"
#include "host/nic/transport/responder.h"

static enum verdict start(struct atomic_run *run, struct qp *responder,
                          const struct atomic_order *order)
{
    bool adds = order->message->operation->completion == IBV_WC_FETCH_ADD;
    struct span word;
    enum verdict verdict =
        responder ? responder_locate_word(responder, order->message, &word) : VERDICT_NO_ANSWER;

    if (verdict != VERDICT_DONE)
        return verdict;
    dma_queue_drop_fetches(order->dma);
    if (word.direct)
        run->original = operands_apply(&order->operands, adds, (_Atomic uint64_t *)word.direct);
    else if (!dma_fetch_atomically(order->dma, &word, adds ? COPY_ADDING : COPY_SWAPPING,
                                   &order->operands, order->tag))
        return VERDICT_BLOCKED;
    responder_advance(responder, order->message, 0, word.size);
    run->has_acted = true;
    return VERDICT_DONE;
}

enum verdict atomic_run(struct atomic_run *run, struct qp *responder,
                        const struct atomic_order *order)
{
    enum verdict verdict = run->has_acted ? VERDICT_DONE : start(run, responder, order);
    uint32_t size = sizeof(run->original);

    if (verdict != VERDICT_DONE || list_is_empty(&order->dma->fetches))
        return verdict;

    /* The word's tenant says what a staged atomic found. */
    const uint8_t *fetched = dma_fetched(order->dma, &size);
    if (!fetched)
        return VERDICT_BLOCKED;
    copy_once(&run->original, fetched, sizeof(run->original));
    dma_queue_drop_fetches(order->dma);
    return VERDICT_DONE;
}

enum verdict atomic_execute(struct qp *qp, struct qp *peer, uint32_t *size)
{
    struct requester *requester = &qp->requester;
    struct atomic_order order = {&requester->message, requester->work.operands, &requester->dma,
                                 requester->executed};
    struct write_label label = {.tag = requester->executed, .qp_handle = qp->handle};
    struct span result = {.size = *size};

    if (!mr_lookup_resolve_list(&requester->lookup, requester->work.sges, requester->offset,
                                IBV_ACCESS_LOCAL_WRITE, &result))
        return VERDICT_LOCAL_PROTECTION;

    enum verdict verdict = atomic_run(&requester->atomic, peer, &order);
    if (verdict != VERDICT_DONE)
        return verdict;
    *size = dma_write(&requester->dma, &result,
                      (const uint8_t *)&requester->atomic.original + requester->offset, &label);
    return *size ? VERDICT_DONE : VERDICT_BLOCKED;
}
