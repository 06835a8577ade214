#include "tenant/wrapper/poll_ex.h"

#include "tenant/wrapper/poll.h"

static struct gated_cq *gated_of(struct ibv_cq_ex *verbs)
{
    return gated_cq_in(gated_context_of(verbs->context), ibv_cq_ex_to_cq(verbs));
}

static int next_send(struct gated_cq *cq, struct ibv_cq_ex *verbs)
{
    int count = gated_take_sends(cq, 1, &cq->current);

    cq->current_is_from_gate = count > 0;
    if (count <= 0)
        return count ? EIO : ENOENT;
    verbs->wr_id = cq->current.wc.wr_id;
    verbs->status = cq->current.wc.status;
    gated_set_send_streak(cq, gated_send_streak(cq) + 1);
    return 0;
}

/* Skips the notification QP's completions, and sets `*saw_notification` if there were any. */
static int next_from_provider(struct gated_cq *cq, struct ibv_cq_ex *verbs,
                              struct ibv_poll_cq_attr *attr, bool *saw_notification)
{
    bool is_notification;
    int error;

    gated_set_send_streak(cq, 0);
    cq->current_is_from_gate = false;
    /*
     * Start and end a poll for each entry, because providers disagree on whether end_poll() must
     * follow a failed next_poll().
     */
    do {
        if (cq->provider_poll_is_open)
            cq->original.end_poll(verbs);
        error = cq->original.start_poll(verbs, attr);
        cq->provider_poll_is_open = !error;
        is_notification =
            !error && verbs->status != IBV_WC_SUCCESS && cq->notify_qp_number &&
            gated_cq_consume_notification(cq, verbs->status, cq->original.read_qp_num(verbs));
        *saw_notification |= is_notification;
    } while (is_notification);
    return error;
}

/* Sends are tried again at the end, because consuming a notification makes them visible. */
static int advance(struct gated_cq *cq, struct ibv_cq_ex *verbs, struct ibv_poll_cq_attr *attr)
{
    bool saw_notification = false;
    bool sends_first = gated_send_streak(cq) < MAX_SEND_STREAK;
    int error = sends_first ? next_send(cq, verbs) : ENOENT;

    if (error == ENOENT)
        error = next_from_provider(cq, verbs, attr, &saw_notification);
    if (error == ENOENT && (saw_notification || !sends_first))
        error = next_send(cq, verbs);
    return error;
}

static void end_poll(struct ibv_cq_ex *verbs)
{
    struct gated_cq *cq = gated_of(verbs);

    if (cq->provider_poll_is_open)
        cq->original.end_poll(verbs);
    cq->provider_poll_is_open = false;
    spin_unlock(&cq->poll_lock);
}

static int start_poll(struct ibv_cq_ex *verbs, struct ibv_poll_cq_attr *attr)
{
    struct gated_cq *cq = gated_of(verbs);

    if (attr->comp_mask)
        return EINVAL;
    spin_lock(&cq->poll_lock);

    int error = advance(cq, verbs, attr);
    if (error)
        end_poll(verbs);
    return error;
}

static int next_poll(struct ibv_cq_ex *verbs)
{
    return advance(gated_of(verbs), verbs, &(struct ibv_poll_cq_attr){0});
}

/* Each ibv_wc_read_* function, and its value for a completion that comes from the gate. */
#define READERS(X)                                                 \
    X(enum ibv_wc_opcode, opcode, cq->current.wc.opcode)           \
    X(uint32_t, vendor_err, cq->current.wc.vendor_err)             \
    X(uint32_t, byte_len, cq->current.wc.byte_len)                 \
    X(__be32, imm_data, cq->current.wc.imm_data)                   \
    X(uint32_t, qp_num, cq->current.wc.qp_num)                     \
    X(uint32_t, src_qp, cq->current.wc.src_qp)                     \
    X(unsigned, wc_flags, cq->current.wc.wc_flags)                 \
    X(uint32_t, slid, cq->current.wc.slid)                         \
    X(uint8_t, sl, cq->current.wc.sl)                              \
    X(uint8_t, dlid_path_bits, cq->current.wc.dlid_path_bits)      \
    X(uint64_t, completion_ts, cq->current.timestamp)              \
    X(uint64_t, completion_wallclock_ns, cq->current.wallclock_ns) \
    X(uint16_t, cvlan, 0)                                          \
    X(uint32_t, flow_tag, 0)

#define X(type, name, ours)                                                         \
    static type read_##name(struct ibv_cq_ex *verbs)                                \
    {                                                                               \
        const struct gated_cq *cq = gated_of(verbs);                                \
        return cq->current_is_from_gate ? (ours) : cq->original.read_##name(verbs); \
    }
READERS(X)
#undef X

void gated_cq_patch_extended(struct gated_cq *cq)
{
    struct ibv_cq_ex *verbs = (struct ibv_cq_ex *)cq->verbs;

    memcpy(&cq->original, verbs, sizeof(*verbs));
    verbs->start_poll = start_poll;
    verbs->next_poll = next_poll;
    verbs->end_poll = end_poll;
#define X(type, name, ours) \
    if (verbs->read_##name) \
        verbs->read_##name = read_##name;
    READERS(X)
#undef X
}
