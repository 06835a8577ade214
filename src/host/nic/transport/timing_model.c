#include "host/nic/transport/timing_model.h"

/* The cost of a cache miss on a port that has no delay. */
#define DEFAULT_MISS_NS MICROSECOND
/* This bounds the work of one turn. The next turn scans further. */
#define MOST_SCANNED 256

static const struct port_model *model_of(const struct qp *qp)
{
    return &qp->context->tenant->port->model;
}

void timing_model_set_timer(struct qp *qp)
{
    struct model_state *state = &qp->requester.model;
    uint64_t due_ns =
        min_u64(delay_line_next_ns(&state->requests), delay_line_next_ns(&state->responses));

    if (due_ns < (timer_is_set(&state->timer) ? state->timer.node.key : NEVER))
        timer_set(&qp->context->engine->timers, &state->timer, due_ns);
}

void timing_model_scan(struct qp *qp)
{
    struct engine *engine = qp->context->engine;
    struct delay_line *line = &qp->requester.model.requests;
    uint64_t delay_ns = model_of(qp)->delay_ns;
    uint32_t end = line->entered;

    if (!delay_ns)
        return;
    while (end - line->entered < MOST_SCANNED &&
           end - qp->requester.completed <= qp->memory.send.mask &&
           ring_peek(&qp->memory.send, end))
        end++;
    if (end == line->entered)
        return;
    engine->turn.work += (uint64_t)(end - line->entered) * CACHE_LINE;

    /* The time of a post is unknown, but a post wakes an idle QP. Counting the delay from this turn
     * instead would make each request wait for the port twice. */
    uint64_t posted_ns = qp->job.queued_ns ? qp->job.queued_ns : engine->now_ns;
    delay_line_enter(line, end, posted_ns + delay_ns, delay_ns, engine->now_ns);
    delay_line_advance(line, engine->now_ns);
    timing_model_set_timer(qp);
}

static bool has_arrived(struct qp *qp)
{
    struct requester *requester = &qp->requester;

    if (!model_of(qp)->delay_ns)
        return ring_peek(&qp->memory.send, requester->executed);
    return counter_before(requester->executed, delay_line_advance(&requester->model.requests,
                                                                  qp->context->engine->now_ns));
}

bool timing_model_may_begin(struct qp *qp)
{
    struct engine *engine = qp->context->engine;
    struct requester *requester = &qp->requester;
    struct model_state *state = &requester->model;

    if (!has_arrived(qp)) {
        state->is_backlogged = false;
        qp_watch_send_queue(qp,
                            model_of(qp)->delay_ns ? state->requests.entered : requester->executed);
        return false;
    }
    /* A backlogged QP may catch up after the engine was late, but an idle QP saves up nothing. */
    if (!state->is_backlogged)
        state->messages.ready_ns = max_u64(state->messages.ready_ns, engine->now_ns);
    state->is_backlogged = true;
    if (state->messages.ready_ns <= engine->now_ns)
        return true;
    timer_set(&engine->timers, &requester->pause_timer, state->messages.ready_ns);
    return false;
}

static void look_up_in_cache(struct qp *qp)
{
    struct port *port = qp->context->tenant->port;
    uint64_t *loaded_as = &qp->requester.model.cache_load;

    if (*loaded_as && port->cache_loads - *loaded_as < model_of(qp)->cached_qps)
        return;
    *loaded_as = ++port->cache_loads;
    port->engine->turn.has_missed_cache = true;
}

void timing_model_charge(struct qp *qp)
{
    const struct port_model *model = model_of(qp);
    const struct port *port = qp->context->tenant->port;
    struct bucket *messages = &qp->requester.model.messages;
    struct turn *turn = &port->engine->turn;

    messages->rate_bps = bucket_rate_of(model->qp_messages_per_s);
    bucket_take_deep(messages, 1, port->engine->now_ns, WIRE_CATCH_UP_NS);
    if (model->cached_qps)
        look_up_in_cache(qp);
    turn->message_ns += port->wire_ns_per_message;
    if (turn->has_missed_cache)
        turn->stall_ns += model->delay_ns ? model->delay_ns : DEFAULT_MISS_NS;
    if (turn->message_ns + (double)turn->stall_ns >= (double)turn->wire_limit_ns)
        turn->new_request_limit = 0;
}

void timing_model_end_request(struct qp *qp)
{
    struct requester *requester = &qp->requester;
    struct delay_line *line = &requester->model.responses;
    uint64_t now_ns = qp->context->engine->now_ns, delay_ns = model_of(qp)->delay_ns;

    /* A retransmitted request has entered the line already. */
    if (!counter_before(line->entered, requester->executed))
        return;
    delay_line_enter(line, requester->executed,
                     operation_is_local(requester->work.operation) ? now_ns : now_ns + delay_ns,
                     delay_ns, now_ns);
    timing_model_set_timer(qp);
}
