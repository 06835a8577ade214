#include <errno.h>
#include <stdlib.h>

#include "services/rpc/core.h"

/* A paced session sends this much of its rate at a time, and saves up no more. */
#define PACE_DEPTH_NS (32 * MICROSECOND)
/* The send queue room for a turn: a burst, a FORGET per slot, and a reserve for the server half. */
#define TURN_ROOM (RPC_BURST + RPC_SLOTS + PROTOCOL_MAX_REPLIES)

int client_init(struct rpc_core *core)
{
    struct rpc_client *client = &core->client;
    struct list *lists[] = {&client->ready,    &client->recent_calls,   &client->ended,
                            &client->draining, &client->status_changes, &client->free_calls,
                            &client->sessions};

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        list_init(lists[i]);
    wheel_init(&client->wheel);
    /* Half, because a call that goes back can have twice its credits in flight. */
    client->credits = (int32_t)core->io->receive_depth / 2;
    client->timely = (struct timely_settings){core->io->link_bps, core->options.low_delay_ns,
                                              core->options.high_delay_ns};
    client->calls = calloc(core->options.max_calls, sizeof(*client->calls));
    return client->calls ? table_init(&client->numbers, core->options.max_sessions) : -ENOMEM;
}

void client_destroy(struct rpc_core *core)
{
    list_for_each (session, &core->client.sessions, struct fv_rpc_session, link)
        free(session);
    table_destroy(&core->client.numbers);
    free(core->client.calls);
}

void client_stop(struct rpc_core *core, int status)
{
    core->client.status = status;
    list_for_each (session, &core->client.sessions, struct fv_rpc_session, link)
        session_end(session, status);
}

void client_schedule(struct fv_rpc_session *session)
{
    if (!list_is_linked(&session->turn))
        list_append(&session->core->client.ready, &session->turn);
}

void client_take(struct rpc_core *core, const struct rpc_packet *packet, uint64_t now_ns)
{
    struct fv_rpc_session *session = table_get(&core->client.numbers, packet->header.client);
    uint8_t kind = packet->header.kind;

    if (unlikely(
            !session || session->state == SESSION_LOOKING_UP ||
            (kind != RPC_WELCOME && (!session->token || packet->header.token != session->token))))
        core->stats.stale_packets++;
    else if (unlikely(!endpoint_address_equals(packet->from, &session->server)))
        core->stats.wrong_sender_packets++;
    else if (kind == RPC_RESPONSE || kind == RPC_CREDIT)
        transfer_take(session, packet, now_ns);
    else
        session_take_greeting(session, packet, now_ns);
}

/* The slots take turns, so that a small call does not wait for a large one. */
static uint32_t send_burst(struct fv_rpc_session *session, uint32_t limit, uint64_t *bytes,
                           uint64_t now_ns)
{
    uint32_t sent = 0;

    for (unsigned untried = session->sendable_slots; untried && sent < limit;) {
        unsigned later = untried >> session->next_slot << session->next_slot;
        unsigned slot = __builtin_ctz(later ? later : untried);

        untried &= ~(1U << slot);
        session->next_slot = (slot + 1) % RPC_SLOTS;
        sent += transfer_send(session->slots[slot], limit - sent, bytes, now_ns);
    }
    return sent;
}

static uint32_t send_paced_burst(struct fv_rpc_session *session, uint32_t limit, uint64_t now_ns)
{
    struct bucket *pace = &session->pace;
    uint64_t bytes = 0;

    bucket_set_rate(pace, (uint64_t)session->timely.rate_bps, now_ns);
    if (pace->ready_ns > now_ns) {
        wheel_insert(&session->core->client.wheel, &session->turn, pace->ready_ns, now_ns);
        return 0;
    }

    uint64_t packets = pace->rate_bps / 8 * PACE_DEPTH_NS / SECOND / session->packet_bytes;
    uint32_t sent = send_burst(session, clamp_u64(packets, 1, limit), &bytes, now_ns);
    bucket_take_deep(pace, bytes, now_ns, PACE_DEPTH_NS);
    session->core->stats.paced_packets += sent;
    return sent;
}

static void take_turn(struct rpc_client *client, struct fv_rpc_session *session, uint64_t now_ns)
{
    list_remove(&session->turn);
    if (!session_send_control(session, now_ns) || !session->sendable_slots || session->credits <= 0)
        return;
    if (client->credits <= 0) {
        client_schedule(session);
        return;
    }

    uint32_t limit = min_u64(RPC_BURST, min_u64(session->credits, client->credits));
    /* At the link's rate, skip the pacer. */
    uint32_t sent = unlikely(session->timely.is_slowed)
                        ? send_paced_burst(session, limit, now_ns)
                        : send_burst(session, limit, &(uint64_t){0}, now_ns);

    if (sent && session->sendable_slots && session->credits > 0)
        client_schedule(session);
}

static bool can_send(const struct rpc_core *core)
{
    return !list_is_empty(&core->client.ready) && core->client.credits > 0 &&
           packet_io_room(core->io) >= TURN_ROOM;
}

static uint64_t due_ns(const struct heap *heap)
{
    return heap->least ? heap->least->key : NEVER;
}

static uint64_t recent_until_ns(const struct rpc_core *core)
{
    const struct list *recent_calls = &core->client.recent_calls;

    return list_is_empty(recent_calls) ? NEVER
                                       : list_first(recent_calls, struct call, link)->moved_ns +
                                             core->options.min_resend_ns;
}

/* A resend timer may send a probe, so none is due while the send queue lacks room. */
static uint64_t resends_due_ns(const struct rpc_core *core)
{
    return packet_io_room(core->io) < TURN_ROOM
               ? NEVER
               : min_u64(recent_until_ns(core), due_ns(&core->client.resends));
}

static void run_timers(struct rpc_core *core, uint64_t now_ns)
{
    struct rpc_client *client = &core->client;

    while (unlikely(due_ns(&client->deadlines) <= now_ns))
        call_end(container_of(client->deadlines.least, struct call, deadline), -ETIMEDOUT);
    while (unlikely(due_ns(&client->timers) <= now_ns))
        session_on_timer(container_of(client->timers.least, struct fv_rpc_session, timer), now_ns);
    while (unlikely(resends_due_ns(core) <= now_ns))
        transfer_on_timer(due_ns(&client->resends) <= now_ns
                              ? container_of(client->resends.least, struct call, resend)
                              : list_first(&client->recent_calls, struct call, link),
                          now_ns);
    wheel_expire(&client->wheel, now_ns, &client->ready);
}

static bool report_status_changes(struct rpc_core *core)
{
    struct list status_changes;

    if (likely(list_is_empty(&core->client.status_changes)))
        return false;
    list_init(&status_changes);
    list_append_all(&status_changes, &core->client.status_changes);
    while (!list_is_empty(&status_changes)) {
        struct fv_rpc_session *session =
            list_first(&status_changes, struct fv_rpc_session, status_changes);

        list_remove(&session->status_changes);
        if (session->state == SESSION_ENDED)
            core->owner->end_lookups(core, session);
        if (core->options.on_session && session->status != -ECANCELED)
            core->options.on_session(session, session->status, core->options.context);
    }
    return true;
}

bool client_advance(struct rpc_core *core, uint64_t now_ns)
{
    struct rpc_client *client = &core->client;

    run_timers(core, now_ns);

    bool has_called_back = calls_deliver(core);
    has_called_back |= report_status_changes(core);
    while (can_send(core))
        take_turn(client, list_first(&client->ready, struct fv_rpc_session, turn), now_ns);
    return has_called_back;
}

uint64_t client_deadline_ns(const struct rpc_core *core)
{
    const struct rpc_client *client = &core->client;

    if (can_send(core) || !list_is_empty(&client->ended) || !list_is_empty(&client->status_changes))
        return 0;
    return min_u64(min_u64(due_ns(&client->deadlines), due_ns(&client->timers)),
                   min_u64(resends_due_ns(core), wheel_deadline_ns(&client->wheel)));
}
