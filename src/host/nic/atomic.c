#include "host/nic/atomic.h"

static enum verdict start(struct requester *requester, struct qp *peer)
{
    const struct send_work *work = &requester->work;
    bool adds = work->wqe.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    struct span word;
    enum verdict verdict =
        peer ? responder_locate_word(peer, &requester->message, &word) : VERDICT_NO_ANSWER;

    if (verdict != VERDICT_DONE)
        return verdict;
    stream_drop_fetches(&requester->stream);
    if (word.direct)
        requester->original =
            operands_apply(&work->operands, adds, (_Atomic uint64_t *)word.direct);
    else if (!stream_fetch_atomically(&requester->stream, &word, adds ? COPY_ADDING : COPY_SWAPPING,
                                      &work->operands, requester->executed))
        return VERDICT_BLOCKED;
    responder_advance(peer, &requester->message, 0, word.size);
    return VERDICT_DONE;
}

/* Returns false while the word's tenant has yet to say what a staged atomic found. */
static bool collect(struct requester *requester)
{
    uint32_t size = sizeof(requester->original);

    if (list_is_empty(&requester->stream.fetches))
        return true;

    const uint8_t *fetched = stream_fetched(&requester->stream, &size);
    if (!fetched)
        return false;
    copy_once(&requester->original, fetched, sizeof(requester->original));
    stream_drop_fetches(&requester->stream);
    return true;
}

enum verdict atomic_execute(struct qp *qp, struct qp *peer, uint32_t *size)
{
    struct requester *requester = &qp->requester;
    struct write_label label = {.tag = requester->executed, .qp_handle = qp->handle};
    struct span result = {.size = *size};

    if (!reach_resolve_list(&requester->reach, requester->work.sges, requester->offset,
                            IBV_ACCESS_LOCAL_WRITE, &result))
        return VERDICT_LOCAL_PROTECTION;
    if (!requester->has_acted) {
        enum verdict verdict = start(requester, peer);

        if (verdict != VERDICT_DONE)
            return verdict;
        requester->has_acted = true;
    }
    if (!collect(requester))
        return VERDICT_BLOCKED;
    *size = stream_write(&requester->stream, &result,
                         (const uint8_t *)&requester->original + requester->offset, &label);
    return *size ? VERDICT_DONE : VERDICT_BLOCKED;
}
