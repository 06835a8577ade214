#include "host/nic/atomic.h"

static bool is_addition(const struct send_work *work)
{
    return work->wqe.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/* With the processor's own instructions, so it is atomic for the tenant's threads too. */
static uint64_t apply_directly(const struct send_work *work, _Atomic uint64_t *word)
{
    uint64_t original = work->operands.compare_add;

    if (is_addition(work))
        return atomic_fetch_add(word, work->operands.compare_add);
    atomic_compare_exchange_strong(word, &original, work->operands.swap);
    return original;
}

/* A tenant makes its copies in order, so the next atomic's fetch sees this one's write. */
static enum verdict apply_staged(struct requester *requester, const struct qp *peer,
                                 const struct span *word)
{
    const struct operands *operands = &requester->work.operands;
    struct stream *stream = &requester->stream;
    struct write_label label = {.tag = requester->executed, .qp_handle = peer->handle};
    uint32_t size = word->size;

    if (!stream_lock_atomics(stream, &word->context->staging, label.tag))
        return VERDICT_BLOCKED;
    if (!stream_is_fetching(stream, word, label.tag)) {
        stream_drop_fetches(stream);
        stream_fetch(stream, word, label.tag, true);
        return VERDICT_BLOCKED;
    }

    const uint8_t *fetched = stream_fetched(stream, &size);
    if (!fetched)
        return VERDICT_BLOCKED;
    copy_once(&requester->original, fetched, sizeof(requester->original));
    if (!is_addition(&requester->work) && requester->original != operands->compare_add)
        return VERDICT_DONE;

    uint64_t value = is_addition(&requester->work) ? requester->original + operands->compare_add
                                                   : operands->swap;
    return stream_write(stream, word, (const uint8_t *)&value, &label) ? VERDICT_DONE
                                                                       : VERDICT_BLOCKED;
}

static enum verdict apply(struct requester *requester, struct qp *peer)
{
    struct span word;
    enum verdict verdict =
        peer ? responder_locate_word(peer, &requester->message, &word) : VERDICT_NO_ANSWER;

    if (verdict == VERDICT_DONE && word.direct)
        requester->original = apply_directly(&requester->work, (_Atomic uint64_t *)word.direct);
    else if (verdict == VERDICT_DONE)
        verdict = apply_staged(requester, peer, &word);
    if (verdict == VERDICT_BLOCKED)
        return verdict;

    stream_drop_fetches(&requester->stream);
    stream_unlock_atomics(&requester->stream);
    if (verdict == VERDICT_DONE)
        responder_advance(peer, &requester->message, 0, word.size);
    return verdict;
}

enum verdict atomic_execute(struct qp *qp, struct qp *peer, uint32_t *size)
{
    struct requester *requester = &qp->requester;
    struct write_label label = {.tag = requester->executed, .qp_handle = qp->handle};
    struct span result = {.size = *size};

    if (!reach_resolve_list(&requester->reach, requester->work.sges, requester->offset,
                            IBV_ACCESS_LOCAL_WRITE, &result)) {
        stream_unlock_atomics(&requester->stream);
        return VERDICT_LOCAL_PROTECTION;
    }
    if (!requester->has_acted) {
        enum verdict verdict = apply(requester, peer);

        if (verdict != VERDICT_DONE)
            return verdict;
        requester->has_acted = true;
    }
    *size = stream_write(&requester->stream, &result,
                         (const uint8_t *)&requester->original + requester->offset, &label);
    return *size ? VERDICT_DONE : VERDICT_BLOCKED;
}
