#include "tenant/fv0/core/faults.h"

bool faults_ask_daemon(struct soft_context *context, enum fault_verb verb)
{
    struct request request = {.type = REQUEST_CHECK_FAULT, .handle = verb};
    struct reply reply;

    if (context_lock_and_call(context, &request, &reply) || !reply.number)
        return false;
    errno = (int)reply.number;
    return true;
}

static const struct verbs_context *unchecked(struct ibv_context *verbs)
{
    return &soft_context_of(verbs)->unchecked_ops;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists.
#define CHECKED(type, member, name, verb, owner, failure, parameters, arguments)                   \
    static type checked_##name parameters                                                          \
    {                                                                                              \
        return faults_inject(owner, VERB_##verb) ? (failure) : unchecked(owner)->member arguments; \
    }
// NOLINTEND(bugprone-macro-parentheses)

/*
 * Columns: the return type, the member of struct verbs_context, a name, the verb that the call
 * counts as, the context, the value to return on failure, the parameters and the arguments.
 */
// clang-format off
#define CONTEXT_OPS(X)                                                                          \
    X(int, context.ops.post_send, post_send, post_send, qp->context, (*bad = wr, errno),          \
      (struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad), (qp, wr, bad))       \
    X(int, context.ops.post_recv, post_recv, post_recv, qp->context, (*bad = wr, errno),          \
      (struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad), (qp, wr, bad))       \
    X(int, context.ops.post_srq_recv, post_srq_recv, post_srq_recv, srq->context,                 \
      (*bad = wr, errno),                                                                         \
      (struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad), (srq, wr, bad))    \
    X(int, context.ops.poll_cq, poll_cq, poll_cq, cq->context, -errno,                            \
      (struct ibv_cq *cq, int max_count, struct ibv_wc *completions), (cq, max_count, completions))         \
    X(int, context.ops.req_notify_cq, req_notify_cq, req_notify_cq, cq->context, errno,           \
      (struct ibv_cq *cq, int solicited_only), (cq, solicited_only))                              \
    X(struct ibv_mw *, context.ops.alloc_mw, alloc_mw, alloc_mw, pd->context, NULL,               \
      (struct ibv_pd *pd, enum ibv_mw_type type), (pd, type))                                     \
    X(struct ibv_qp *, create_qp_ex, create_qp_ex, create_qp, verbs, NULL,                        \
      (struct ibv_context *verbs, struct ibv_qp_init_attr_ex *init), (verbs, init))               \
    X(struct ibv_srq *, create_srq_ex, create_srq_ex, create_srq, verbs, NULL,                    \
      (struct ibv_context *verbs, struct ibv_srq_init_attr_ex *init), (verbs, init))              \
    X(struct ibv_cq_ex *, create_cq_ex, create_cq_ex, create_cq, verbs, NULL,                     \
      (struct ibv_context *verbs, struct ibv_cq_init_attr_ex *init), (verbs, init))               \
    X(int, query_port, query_port, query_port, verbs, errno,                                      \
      (struct ibv_context *verbs, uint8_t port, struct ibv_port_attr *attributes, size_t size),   \
      (verbs, port, attributes, size))                                                            \
    X(int, query_device_ex, query_device_ex, query_device, verbs, errno,                          \
      (struct ibv_context *verbs, const struct ibv_query_device_ex_input *input,                  \
       struct ibv_device_attr_ex *attributes, size_t size),                                       \
      (verbs, input, attributes, size))
// clang-format on

CONTEXT_OPS(CHECKED)

void faults_patch(struct ibv_context *verbs)
{
    struct soft_context *context = soft_context_of(verbs);

    memcpy(&context->unchecked_ops, &context->verbs, sizeof(context->verbs));
#define X(type, member, name, ...) context->verbs.member = checked_##name;
    CONTEXT_OPS(X)
#undef X
}
