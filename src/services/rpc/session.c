/* A session at the client: lookup, the HELLO handshake, keep-alives and round-trip timing. */

#include <errno.h>
#include <stdlib.h>

#include "services/rpc/core.h"

#define WINDOW_OVER_LOW 4 /* The target delay of a session's window, in low thresholds. */
#define PINGS_PER_TIMEOUT 4
#define TRIES_PER_TIMEOUT 8 /* Back-off is capped to allow at least this many. */
#define LOOKUP_RETRY_NS (100 * MILLISECOND)
#define MAX_ROUND_TRIP_NS (2 * SECOND)

static void set_timer(struct fv_rpc_session *session, uint64_t due_ns)
{
    struct rpc_core *core = session->core;

    heap_remove(&core->client.timers, &session->timer);
    session->timer.key = min_u64(due_ns, session->quiet_since_ns + core->options.peer_timeout_ns);
    heap_insert(&core->client.timers, &session->timer);
}

static void note_status_change(struct fv_rpc_session *session)
{
    if (!list_is_linked(&session->status_changes))
        list_append(&session->core->client.status_changes, &session->status_changes);
}

int session_create(struct rpc_core *core, uint64_t now_ns, struct fv_rpc_session **created)
{
    struct rpc_client *client = &core->client;
    uint32_t number;

    if (client->status)
        return client->status;
    if (table_find_free(&client->numbers, &number))
        return -EAGAIN;

    struct fv_rpc_session *session =
        aligned_alloc(CACHE_LINE, align_up(sizeof(*session), CACHE_LINE));
    if (!session)
        return -ENOMEM;
    *session = (struct fv_rpc_session){.core = core,
                                       .number = number,
                                       .credits = (int16_t)core->options.credits,
                                       .quiet_since_ns = now_ns,
                                       .timeout_ns = core->options.peer_timeout_ns,
                                       .nonce = core->io->own.incarnation + ++client->nonces,
                                       .status = -EINPROGRESS};
    for (uint32_t slot = 0; slot < RPC_SLOTS; slot++)
        session->numbers[slot] = slot;
    timely_init(&session->timely);
    list_init(&session->turn);
    list_init(&session->backlog);
    list_init(&session->status_changes);
    list_init(&session->user);
    list_append(&client->sessions, &session->link);
    table_put(&client->numbers, number, session);
    set_timer(session, now_ns);
    *created = session;
    return 0;
}

/* A HELLO holds a credit too, or thousands of sessions would flood the server as they open. */
static void set_hello_in_flight(struct fv_rpc_session *session, bool is_out)
{
    session->core->client.credits += session->has_hello_in_flight - is_out;
    session->has_hello_in_flight = is_out;
}

static void schedule_hello(struct fv_rpc_session *session)
{
    set_hello_in_flight(session, false);
    session->needs_hello = true;
    set_timer(session, NEVER);
    client_schedule(session);
}

void session_end(struct fv_rpc_session *session, int status)
{
    struct rpc_client *client = &session->core->client;

    if (session->state == SESSION_ENDED)
        return;
    session->state = SESSION_ENDED;
    session->status = status;
    for (size_t slot = 0; slot < RPC_SLOTS; slot++) {
        if (session->slots[slot])
            call_end(session->slots[slot], status);
    }
    list_for_each (call, &session->backlog, struct call, link)
        call_end(call, status);
    set_hello_in_flight(session, false);
    heap_remove(&client->timers, &session->timer);
    table_remove(&client->numbers, session->number);
    note_status_change(session);
    list_remove(&session->turn);
    if (session->token)
        client_schedule(session); /* To send a CLOSE. */
}

static void session_free(struct fv_rpc_session *session)
{
    list_remove(&session->link);
    free(session);
}

void session_release(struct fv_rpc_session *session)
{
    session_end(session, -ECANCELED);
    list_remove(&session->status_changes);
    session->core->owner->end_lookups(session->core, session);
    session->is_released = true;
    if (!list_is_linked(&session->turn))
        session_free(session);
}

void session_on_lookup(struct fv_rpc_session *session, int error, const struct endpoint_info *info)
{
    if (session->state == SESSION_ENDED || error == -EAGAIN ||
        (!error && info->incarnation == session->incarnation))
        return;
    if (session->has_opened) {
        if (error != -EHOSTUNREACH) /* The route may come back. */
            session_end(session, error == -ECONNREFUSED ? -EHOSTDOWN : -ECONNRESET);
    } else if (error) {
        session_end(session, error);
    } else {
        session->server = info->address;
        session->incarnation = info->incarnation;
        session->state = SESSION_GREETING;
        session->tries = 0;
        schedule_hello(session);
    }
}

uint64_t session_resend_wait_ns(const struct fv_rpc_session *session, unsigned tries)
{
    uint64_t least_ns = session->core->options.min_resend_ns;
    uint64_t first_ns =
        session->round_trip_ns + max_u64(4 * (uint64_t)session->deviation_ns, least_ns);

    return min_u64(first_ns << min_u64(tries, 20), session->timeout_ns / TRIES_PER_TIMEOUT);
}

/* Unlike TIMELY's threshold, this is the same for all sessions, so they get equal windows. */
static uint64_t low_delay_ns(const struct rpc_core *core)
{
    return core->options.low_delay_ns ? core->options.low_delay_ns : TIMELY_LOW_NS;
}

static void apply_window(struct fv_rpc_session *session)
{
    struct aimd *window = &session->window;

    window->window = max_double(window->window, 1);

    uint16_t withheld = window->limit - (uint32_t)window->window;
    session->credits = (int16_t)(session->credits + session->withheld - withheld);
    session->withheld = withheld;
    if (session->sendable_slots)
        client_schedule(session);
}

void session_note_loss(struct fv_rpc_session *session, uint64_t now_ns)
{
    const struct rpc_core *core = session->core;
    uint64_t round_trip_ns = session->round_trip_ns, shortest_ns = session->timely.shortest_ns;

    if (core->options.flags & FV_RPC_NO_CONGESTION_CONTROL ||
        round_trip_ns <= shortest_ns + low_delay_ns(core))
        return;
    if (!session->withheld)
        session->window = (struct aimd){core->options.credits, .limit = core->options.credits};
    aimd_cut(&session->window, AIMD_MIN_FACTOR, now_ns - round_trip_ns, now_ns);
    apply_window(session);
}

static void adjust_window(struct fv_rpc_session *session, uint64_t round_trip_ns, uint64_t now_ns)
{
    struct aimd *window = &session->window;

    window->in_flight = window->limit - session->withheld - session->credits;
    aimd_observe(window, round_trip_ns - session->timely.shortest_ns,
                 aimd_scale_target(window, WINDOW_OVER_LOW * low_delay_ns(session->core)),
                 now_ns - round_trip_ns, now_ns);
    apply_window(session);
}

void session_note_answer(struct fv_rpc_session *session, uint32_t stamp, uint64_t now_ns)
{
    struct rpc_core *core = session->core;

    session->quiet_since_ns = now_ns;
    if (!stamp)
        return;

    uint64_t age_ns = stamp_age_ns(stamp, now_ns);
    int64_t sample_ns = (int64_t)clamp_u64(age_ns, 1, MAX_ROUND_TRIP_NS);
    int64_t error_ns = sample_ns - session->round_trip_ns;

    /*
     * Count from when the packet was sent, since the answer may have waited in the receive queue.
     */
    session->alive_until_ns = max_u64(session->alive_until_ns,
                                      now_ns - min_u64(now_ns, age_ns) + session->timeout_ns / 2);
    /* As in RFC 6298. */
    session->deviation_ns += (llabs(error_ns) - session->deviation_ns) / 4;
    session->round_trip_ns += session->round_trip_ns ? error_ns / 8 : error_ns;
    if (!(core->options.flags & FV_RPC_NO_CONGESTION_CONTROL))
        timely_observe(&session->timely, &core->client.timely, sample_ns, now_ns);
    if (unlikely(session->withheld))
        adjust_window(session, sample_ns, now_ns);
}

/* The server has lost the session, and with it the record of which of these calls it has run. */
static void drop_started_calls(struct fv_rpc_session *session)
{
    for (size_t slot = 0; slot < RPC_SLOTS; slot++) {
        if (session->slots[slot] && session->slots[slot]->furthest)
            call_end(session->slots[slot], -ESTALE);
    }
    session->forget_slots = 0;
}

static void take_welcome(struct fv_rpc_session *session, const struct rpc_header *header,
                         const struct rpc_greeting *greeting, uint64_t now_ns)
{
    if (header->token != session->token) {
        drop_started_calls(session);
        session->packet_bytes = core_packet_bytes(session->core, greeting);
    }
    session->latest_welcome = header->call;
    session->server_number = header->server;
    session->token = header->token;
    session->timeout_ns = min_u64(session->core->options.peer_timeout_ns, greeting->timeout_ns);
    session->state = SESSION_OPEN;
    session->status = 0;
    session->tries = 0;
    session->needs_hello = false;
    set_hello_in_flight(session, false);
    session_note_answer(session, header->stamp, now_ns);
    set_timer(session, now_ns + session->timeout_ns / PINGS_PER_TIMEOUT);
    if (!session->has_opened)
        note_status_change(session);
    session->has_opened = true;
    if (session->sendable_slots)
        client_schedule(session);
}

void session_take_greeting(struct fv_rpc_session *session, const struct rpc_packet *packet,
                           uint64_t now_ns)
{
    const struct rpc_header *header = &packet->header;
    struct rpc_greeting greeting;

    if (!core_read_greeting(session->core, packet, &greeting))
        return;
    if (header->kind == RPC_WELCOME && (greeting.nonce != session->nonce ||
                                        !counter_before(session->latest_welcome, header->call) ||
                                        counter_before(session->hellos, header->call))) {
        session->core->stats.stale_packets++;
    } else if (greeting.incarnation != session->incarnation) {
        if (session->has_opened)
            session_end(session, -ECONNRESET);
        else
            session->core->owner->look_up(session->core, session);
    } else if (header->kind == RPC_RESET) {
        drop_started_calls(session);
        session->token = 0;
        session->state = SESSION_GREETING;
        session->quiet_since_ns = now_ns;
        schedule_hello(session);
    } else if (header->code != RPC_ANSWERED || !header->token) {
        session_end(session, -EAGAIN);
    } else {
        take_welcome(session, header, &greeting, now_ns);
    }
}

void session_on_timer(struct fv_rpc_session *session, uint64_t now_ns)
{
    struct rpc_core *core = session->core;
    uint64_t ping_ns = session->quiet_since_ns + session->timeout_ns / PINGS_PER_TIMEOUT;
    uint64_t due_ns = session->timer.key;

    if (due_ns >= session->quiet_since_ns + core->options.peer_timeout_ns) {
        session_end(session, -EHOSTDOWN);
        return;
    }
    session->quiet_since_ns = min_u64(now_ns, session->quiet_since_ns + (now_ns - due_ns));
    if (session->state == SESSION_LOOKING_UP) {
        set_timer(session, now_ns + LOOKUP_RETRY_NS);
        core->owner->look_up(core, session);
    } else if (session->state == SESSION_OPEN && now_ns < ping_ns) {
        set_hello_in_flight(session, false);
        session->tries = 0;
        set_timer(session, ping_ns);
    } else {
        schedule_hello(session);
        if (session->tries >= TRIES_BEFORE_LOOKUP)
            core->owner->look_up(core, session);
    }
}

static void send_control(struct fv_rpc_session *session, enum rpc_kind kind, uint32_t call,
                         uint64_t now_ns)
{
    struct rpc_header header = session_header(session, kind, call, now_ns);

    if (kind == RPC_HELLO)
        core_send_greeting(session->core, &session->server, &header, session->incarnation,
                           session->nonce);
    else
        core_send(session->core, &session->server, &header, (struct rpc_payload){0}, NULL);
}

bool session_send_control(struct fv_rpc_session *session, uint64_t now_ns)
{
    if (unlikely(session->state == SESSION_ENDED)) {
        send_control(session, RPC_CLOSE, 0, now_ns);
        if (session->is_released)
            session_free(session);
        return false;
    }
    /*
     * After a long pause the server may have expired the session. Check with a HELLO first, because
     * a call that found that out would have to fail.
     */
    if (unlikely(now_ns > session->alive_until_ns) && session->state == SESSION_OPEN &&
        session->sendable_slots) {
        session->state = SESSION_GREETING;
        session->needs_hello = true;
    }
    if (unlikely(session->needs_hello)) {
        send_control(session, RPC_HELLO, ++session->hellos, now_ns);
        session->needs_hello = false;
        set_hello_in_flight(session, true);
        set_timer(session, now_ns + session_resend_wait_ns(session, session->tries));
        session->tries += session->tries < UINT8_MAX;
    }
    for (; unlikely(session->forget_slots); session->forget_slots &= session->forget_slots - 1)
        send_control(session, RPC_FORGET, session->numbers[__builtin_ctz(session->forget_slots)],
                     now_ns);
    return session->state == SESSION_OPEN;
}
