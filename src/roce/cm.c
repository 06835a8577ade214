#include "roce/cm.h"

#include <errno.h>

#include "base/util.h"

size_t cm_private_size(enum cm_message_type type)
{
    switch (type) {
    case CM_REQ:
        return 56;
    case CM_REP:
        return CM_MAX_PRIVATE_SIZE;
    case CM_REJ:
        return 148;
    case CM_SIDR_REQ:
        return 180;
    case CM_SIDR_REP:
        return 136;
    default:
        return 0;
    }
}

void cm_init(struct cm_end *end, uint32_t id, bool is_datagram)
{
    *end = (struct cm_end){.id = id, .is_datagram = is_datagram, .deadline_ns = NEVER};
}

static void enter(struct cm_end *end, enum cm_state state)
{
    end->state = state;
    end->deadline_ns = NEVER;
}

static void await_answer(struct cm_end *end, enum cm_state state, uint64_t now_ns)
{
    end->state = state;
    end->tries_left = CM_TRIES - 1;
    end->gap_ns = end->retries_fast ? CM_FAST_RETRY_NS : CM_RETRY_NS;
    end->deadline_ns = now_ns + end->gap_ns;
}

static void enter_time_wait(struct cm_end *end, uint64_t now_ns)
{
    end->state = CM_TIME_WAIT;
    end->deadline_ns = now_ns + CM_TIME_WAIT_NS;
}

static void send_message(struct cm_end *end, enum cm_message_type type, enum cm_status status,
                         struct cm_private private, struct cm_output *output)
{
    if (type == CM_REQ || type == CM_SIDR_REQ || type == CM_DREQ)
        end->transaction = (uint64_t)end->id << 32 | type;
    end->last = (struct cm_message){
        .type = type,
        .source = end->id,
        .destination = end->remote_id,
        .destination_qpn = end->remote.qpn,
        .transaction = end->transaction,
        .subject = end->state == CM_REQ_RECEIVED   ? CM_ABOUT_REQ
                   : end->state == CM_REP_RECEIVED ? CM_ABOUT_REP
                                                   : CM_ABOUT_OTHER,
        .status = status,
        .service = end->service,
        .parameters = end->local,
    };
    if (private.size)
        memcpy(end->last.private_data, private.data, private.size);
    output->message = end->last;
}

static void send_plain(struct cm_end *end, enum cm_message_type type, struct cm_output *output)
{
    send_message(end, type, 0, (struct cm_private){0}, output);
}

/* Builds an answer that changes no state and is never retransmitted. */
static void answer(const struct cm_message *message, uint32_t source, enum cm_message_type type,
                   enum cm_status status, struct cm_output *output)
{
    output->message = (struct cm_message){
        .type = type,
        .source = source,
        .destination = message->source,
        .transaction = message->transaction,
        .subject = message->type == CM_REP ? CM_ABOUT_REP : CM_ABOUT_REQ,
        .status = status,
        .service = message->service,
    };
}

int cm_connect(struct cm_end *end, struct cm_private private, uint64_t now_ns,
               struct cm_output *output)
{
    enum cm_message_type type = end->is_datagram ? CM_SIDR_REQ : CM_REQ;

    *output = (struct cm_output){0};
    if (end->state != CM_IDLE || private.size > cm_private_size(type))
        return -EINVAL;
    send_message(end, type, 0, private, output);
    await_answer(end, CM_REQ_SENT, now_ns);
    return 0;
}

int cm_accept(struct cm_end *end, struct cm_private private, uint64_t now_ns,
              struct cm_output *output)
{
    enum cm_message_type type = end->is_datagram ? CM_SIDR_REP : CM_REP;

    *output = (struct cm_output){0};
    if (end->state != CM_REQ_RECEIVED || private.size > cm_private_size(type))
        return -EINVAL;
    send_message(end, type, CM_SIDR_SUCCESS, private, output);
    if (end->is_datagram)
        enter(end, CM_CLOSED);
    else
        await_answer(end, CM_REP_SENT, now_ns);
    return 0;
}

int cm_confirm(struct cm_end *end, struct cm_output *output)
{
    *output = (struct cm_output){0};
    if (end->state != CM_REP_RECEIVED)
        return -EINVAL;
    send_plain(end, CM_RTU, output);
    enter(end, CM_ESTABLISHED);
    return 0;
}

static bool is_connecting(const struct cm_end *end)
{
    return end->state >= CM_REQ_SENT && end->state <= CM_REP_RECEIVED;
}

int cm_reject(struct cm_end *end, enum cm_status reason, struct cm_private private,
              struct cm_output *output)
{
    enum cm_message_type type = end->is_datagram ? CM_SIDR_REP : CM_REJ;

    *output = (struct cm_output){0};
    if (!is_connecting(end) || (end->is_datagram && !end->is_passive) ||
        private.size > cm_private_size(type))
        return -EINVAL;
    send_message(end, type, end->is_datagram ? CM_SIDR_REJECTED : reason, private, output);
    enter(end, CM_CLOSED);
    return 0;
}

int cm_disconnect(struct cm_end *end, uint64_t now_ns, struct cm_output *output)
{
    *output = (struct cm_output){0};
    if (end->state == CM_IDLE || end->is_datagram)
        return -EINVAL;
    if (end->state == CM_ESTABLISHED) {
        send_plain(end, CM_DREQ, output);
        await_answer(end, CM_DREQ_SENT, now_ns);
    } else if (end->state == CM_DREQ_RECEIVED) {
        send_plain(end, CM_DREP, output);
        enter_time_wait(end, now_ns);
    }
    return 0; /* Programs call rdma_disconnect() whatever the connection's state. */
}

int cm_notify(struct cm_end *end, struct cm_output *output)
{
    *output = (struct cm_output){0};
    if (end->state != CM_REP_SENT)
        return end->state == CM_ESTABLISHED ? -EISCONN : -EINVAL;
    enter(end, CM_ESTABLISHED);
    output->event = CM_EVENT_ESTABLISHED;
    return 0;
}

void cm_abandon(struct cm_end *end, uint64_t now_ns, struct cm_output *output)
{
    cm_reject(end, end->state == CM_REQ_SENT ? CM_REJ_TIMEOUT : CM_REJ_CONSUMER,
              (struct cm_private){0}, output);
    if (end->state == CM_ESTABLISHED || end->state == CM_DREQ_SENT) {
        send_plain(end, CM_DREQ, output);
        await_answer(end, CM_DREQ_SENT, now_ns);
        return;
    }
    if (end->state == CM_DREQ_RECEIVED)
        send_plain(end, CM_DREP, output);
    enter(end, CM_CLOSED);
}

static void learn_remote(struct cm_end *end, const struct cm_message *message)
{
    end->remote_id = message->source;
    end->remote = message->parameters;
}

static void receive_request(struct cm_end *end, const struct cm_message *message,
                            struct cm_output *output)
{
    if (end->is_datagram != (message->type == CM_SIDR_REQ))
        return;
    if (end->state == CM_IDLE) {
        learn_remote(end, message);
        end->is_passive = true;
        end->transaction = message->transaction;
        end->service = message->service;
        enter(end, CM_REQ_RECEIVED);
        output->event = CM_EVENT_REQUEST;
    } else if (end->state == CM_REQ_RECEIVED) {
        answer(message, end->id, CM_MRA, 0, output);
    } else if (end->is_passive && (end->state == CM_REP_SENT || end->state == CM_CLOSED)) {
        output->message = end->last;
        output->message.subject = CM_ABOUT_REQ;
    }
}

static void receive_reply(struct cm_end *end, const struct cm_message *message,
                          struct cm_output *output)
{
    if (end->is_passive || end->is_datagram)
        return;
    if (end->state == CM_REQ_SENT) {
        learn_remote(end, message);
        enter(end, CM_REP_RECEIVED);
        output->event = CM_EVENT_REPLY;
    } else if (end->state == CM_REP_RECEIVED) {
        answer(message, end->id, CM_MRA, 0, output);
    } else if (end->state == CM_ESTABLISHED || end->last.type == CM_REJ) {
        output->message = end->last;
    }
}

static void receive_sidr_reply(struct cm_end *end, const struct cm_message *message,
                               struct cm_output *output)
{
    if (!end->is_datagram || end->state != CM_REQ_SENT)
        return;
    learn_remote(end, message);
    enter(end, CM_CLOSED);
    output->event =
        message->status == CM_SIDR_SUCCESS ? CM_EVENT_ESTABLISHED : CM_EVENT_UNREACHABLE;
}

static void receive_disconnect_request(struct cm_end *end, const struct cm_message *message,
                                       uint64_t now_ns, struct cm_output *output)
{
    switch (end->state) {
    case CM_REP_SENT: /* The RTU was lost. */
    case CM_REP_RECEIVED:
    case CM_ESTABLISHED:
        /* The DREP promises that the QP has stopped, so it waits for the program's disconnect. */
        end->transaction = message->transaction;
        enter(end, CM_DREQ_RECEIVED);
        output->event = CM_EVENT_DISCONNECTED;
        break;
    case CM_DREQ_SENT:
        end->transaction = message->transaction;
        send_plain(end, CM_DREP, output);
        enter_time_wait(end, now_ns);
        output->event = CM_EVENT_DISCONNECTED;
        break;
    case CM_TIME_WAIT:
    case CM_CLOSED:
        answer(message, end->id, CM_DREP, 0, output);
        break;
    default:
        break;
    }
}

void cm_receive(struct cm_end *end, const struct cm_message *message, uint64_t now_ns,
                struct cm_output *output)
{
    *output = (struct cm_output){0};
    if ((message->destination && message->destination != end->id) ||
        (end->remote_id && message->source != end->remote_id))
        return;
    switch (message->type) {
    case CM_REQ:
    case CM_SIDR_REQ:
        receive_request(end, message, output);
        break;
    case CM_MRA:
        if (end->state == CM_REQ_SENT || end->state == CM_REP_SENT)
            end->tries_left = CM_TRIES - 1;
        break;
    case CM_REP:
        receive_reply(end, message, output);
        break;
    case CM_SIDR_REP:
        receive_sidr_reply(end, message, output);
        break;
    case CM_RTU:
        cm_notify(end, output);
        break;
    case CM_REJ:
        /* An established end can still get a REJ, if the peer gave up before the RTU arrived. */
        if (!end->is_datagram && (is_connecting(end) || end->state == CM_ESTABLISHED)) {
            enter(end, CM_CLOSED);
            output->event = CM_EVENT_REJECTED;
        }
        break;
    case CM_DREQ:
        receive_disconnect_request(end, message, now_ns, output);
        break;
    case CM_DREP:
        if (end->state == CM_DREQ_SENT) {
            enter_time_wait(end, now_ns);
            output->event = CM_EVENT_DISCONNECTED;
        }
        break;
    default:
        break;
    }
}

void cm_receive_stray(const struct cm_message *message, struct cm_output *output)
{
    *output = (struct cm_output){0};
    if (message->type == CM_REQ)
        answer(message, 0, CM_REJ, CM_REJ_INVALID_SERVICE, output);
    else if (message->type == CM_SIDR_REQ)
        answer(message, 0, CM_SIDR_REP, CM_SIDR_UNSUPPORTED, output);
    else if (message->type == CM_REP)
        answer(message, message->destination, CM_REJ, CM_REJ_INVALID_ID, output);
    else if (message->type == CM_DREQ)
        answer(message, message->destination, CM_DREP, 0, output);
}

void cm_refuse_mtu(const struct cm_message *request, uint8_t largest, struct cm_output *output)
{
    *output = (struct cm_output){0};
    answer(request, 0, CM_REJ, CM_REJ_INVALID_MTU, output);
    output->message.parameters.mtu = largest;
}

void cm_expire(struct cm_end *end, uint64_t now_ns, struct cm_output *output)
{
    *output = (struct cm_output){0};
    if (now_ns < end->deadline_ns)
        return;
    if (end->state == CM_TIME_WAIT) {
        enter(end, CM_CLOSED);
        output->event = CM_EVENT_TIME_WAIT_EXIT;
    } else if (end->tries_left) {
        end->tries_left--;
        end->gap_ns = min_u64(2 * end->gap_ns, CM_RETRY_NS);
        end->deadline_ns = now_ns + end->gap_ns;
        output->message = end->last;
    } else if (end->state == CM_DREQ_SENT) {
        enter_time_wait(end, now_ns);
        output->event = CM_EVENT_DISCONNECTED;
    } else {
        cm_reject(end, CM_REJ_TIMEOUT, (struct cm_private){0}, output);
        enter(end, CM_CLOSED);
        output->event = CM_EVENT_UNREACHABLE;
    }
}
