/* The RPC protocol on virtual time. rpc_world.h says what every test checks besides its own. */
#include <errno.h>
#include <stdlib.h>

#include "bench/simulator/rpc_incast.h"
#include "rpc_world.h"
#include "unit/unit.h"

#define MTU 1024
#define PAYLOAD (MTU - sizeof(struct rpc_header))
#define OPTIONS(...) ((struct fv_rpc_options){__VA_ARGS__})
#define CALL(client, how, ...) \
    world_call(client, (struct call_record){.answer_mode = (how), __VA_ARGS__})

static const struct fv_rpc_stats *const server = &world.server.core.stats;
static const struct fv_rpc_stats *const client = &world.clients[0].core.stats;

static void pass(uint64_t duration_ns)
{
    fabric_run(&world.fabric, duration_ns);
}

static void open_sessions(struct fv_rpc_options options)
{
    world_open(1, MTU, options);
    pass(MILLISECOND);
    assert_int_equal(world.sessions[0]->status, 0);
}

static uint64_t pick(uint64_t limit)
{
    return fabric_random(&world.fabric, limit);
}

static uint32_t pick_size(void)
{
    return pick(3) ? pick(100) : pick(4) ? pick(5000) : pick(100000);
}

static struct call_record *call_at_random(size_t from, uint64_t timeout_ns)
{
    uint32_t request_size = pick_size(), response_size = pick_size();
    enum answer_mode answer_mode = pick(ANSWER_MODES);

    return CALL(from, answer_mode, request_size, response_size, timeout_ns, .uses_pool = pick(2));
}

static void assert_all_answered(void)
{
    world_finish();
    for (uint32_t i = 0; i < world.count; i++)
        assert_int_equal(world.calls[i].status, 0);
}

TEST(every_size_arrives_whole_and_is_sent_once)
{
    const uint32_t sizes[] = {0, 1, 48, 49, PAYLOAD, PAYLOAD + 1, 8 * PAYLOAD, 65 * PAYLOAD + 1};

    open_sessions(OPTIONS(0));
    for (size_t i = 0; i < ARRAY_SIZE(sizes) * ARRAY_SIZE(sizes) * 2; i++) {
        CALL(i % WORLD_CLIENTS, i / 2 % ANSWER_MODES, sizes[i / 2 % ARRAY_SIZE(sizes)],
             sizes[i / 2 / ARRAY_SIZE(sizes)], .uses_pool = i % 2);
    }
    CALL(0, ANSWER_AT_ONCE, FV_RPC_MAX_SIZE, FV_RPC_MAX_SIZE, .uses_pool = true);
    assert_all_answered();
    assert_int_equal(client->timeouts + client->gaps + server->early_packets, 0);
    world_close();
}

TEST(a_small_call_is_one_packet_each_way)
{
    open_sessions(OPTIONS(0));

    uint64_t before = client->sent_packets + client->received_packets;
    CALL(0, ANSWER_AT_ONCE, PAYLOAD, PAYLOAD);
    assert_all_answered();
    assert_int_equal(client->sent_packets + client->received_packets - before, 2);
    world_close();
}

TEST(bad_weather_fails_no_call)
{
    for (uint32_t seed = 1; seed <= 24; seed++) {
        world_open(seed, MIN_MTU_BYTES << seed % 5, OPTIONS(.credits = seed % 3 ? 0 : seed));
        world.fabric.impairments = (struct impairments){0.01 * (seed % 12), 0.05, 0.02 * (seed % 4),
                                                        (seed % 2 ? 3000 : 20) * MICROSECOND};
        for (size_t i = 0; i < 100; i++) {
            call_at_random(pick(WORLD_CLIENTS), 0);
            pass(pick(100 * MICROSECOND));
        }
        assert_all_answered();
        assert_true(server->stale_packets > 0);
        world_close();
    }
}

static void inject_random_fault(void)
{
    size_t who = pick(WORLD_CLIENTS);
    struct call_record *call_record = &world.calls[world.count - 1 - pick(min_u64(world.count, 8))];
    struct rpc_node *node = pick(2) ? &world.server : &world.clients[who];
    uint64_t choice = pick(40);

    if (choice == 0) {
        world_kill(node);
        pass(pick(2) * pick(30 * MILLISECOND));
        world_start(node);
    } else if (choice == 1) {
        node->node.paused_until_ns = world.fabric.now_ns + pick(40 * MILLISECOND);
    } else if (choice == 2 || world.sessions[who]->state == SESSION_ENDED) {
        world_reconnect(who);
    } else if (choice < 8 && call_record->status == UNFINISHED) {
        call_cancel(call_record->client, call_record->id);
    } else {
        world_answer(call_record);
    }
}

TEST(no_call_runs_twice_whatever_restarts)
{
    const int expected[] = {0, -ETIMEDOUT, -ECANCELED, -EHOSTDOWN, -ECONNRESET, -ESTALE};
    bool has_seen[ARRAY_SIZE(expected)] = {0};
    const char *more = getenv("SEEDS");

    for (uint32_t seed = 1; seed <= (more ? strtoul(more, NULL, 10) : 24); seed++) {
        world_open(seed, MIN_MTU_BYTES << seed % 5, OPTIONS(.peer_timeout_ns = 20 * MILLISECOND));
        world.fabric.impairments =
            (struct impairments){0.02 * (seed % 4), 0.1, 0.05, 15 * MILLISECOND};
        for (size_t i = 0; i < 300; i++) {
            call_at_random(pick(WORLD_CLIENTS), pick(4) ? 0 : pick(2 * MILLISECOND));
            pass(pick(3) ? pick(20 * MICROSECOND) : pick(3 * MILLISECOND));
            inject_random_fault();
        }
        world_close();
        for (size_t i = 0; i < world.count * ARRAY_SIZE(expected); i++)
            has_seen[i / world.count] |=
                world.calls[i % world.count].status == expected[i / world.count];
    }
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
        assert_true(has_seen[i]);
}

TEST(a_buffer_comes_back_only_when_the_device_has_read_it)
{
    open_sessions(OPTIONS(0));

    struct call_record *call_record = CALL(0, ANSWER_AT_ONCE, MIB, .uses_pool = true);
    pass(1);
    assert_int_equal(call_cancel(call_record->client, call_record->id), 0);
    pass(MICROSECOND);
    assert_int_equal(call_record->status, UNFINISHED);
    world_finish();
    assert_int_equal(call_record->status, -ECANCELED);
    assert_int_equal(call_cancel(call_record->client, call_record->id), -ENOENT);
    world_close();
}

TEST(calls_overtake_a_slow_one_and_a_large_one)
{
    open_sessions(OPTIONS(0));

    struct call_record *slow = CALL(0, ANSWER_LATER, 8), *large = CALL(0, ANSWER_AT_ONCE, 4 * MIB);
    for (size_t i = 0; i < 20; i++)
        CALL(0, ANSWER_AT_ONCE, 8, 8);
    pass(500 * MICROSECOND);
    assert_int_equal(world.unfinished, 2);
    assert_int_equal(large->status, UNFINISHED);
    /* A handler may take far longer than the peer timeout. */
    pass(60 * SECOND);
    assert_int_equal(slow->status, UNFINISHED);
    assert_int_equal(client->timeouts, 0);
    assert_all_answered();
    world_close();
}

static uint32_t requests_seen;
static uint64_t request_times_ns[8];

static bool swallow_requests(struct node *to, const struct rpc_header *header,
                             const struct datagram *datagram)
{
    (void)to, (void)datagram;
    if (header->kind == RPC_REQUEST && requests_seen++ < ARRAY_SIZE(request_times_ns))
        request_times_ns[requests_seen - 1] = world.fabric.now_ns;
    return header->kind != RPC_REQUEST;
}

TEST(a_session_sends_no_more_than_its_credits)
{
    open_sessions(OPTIONS(.credits = 20));
    world.tap = swallow_requests;
    requests_seen = 0;
    for (size_t i = 0; i < 4; i++)
        CALL(0, ANSWER_AT_ONCE, MIB);
    pass(500 * MICROSECOND);
    assert_int_equal(requests_seen, 20);
    world_close();
}

TEST(resends_follow_the_round_trip_and_back_off)
{
    for (uint64_t delay_ns = MICROSECOND; delay_ns <= MILLISECOND; delay_ns *= 1000) {
        world_open(1, MTU, OPTIONS(.min_resend_ns = 100 * MICROSECOND));
        world.fabric.delay_ns = delay_ns;
        for (size_t i = 0; i < 30; i++) {
            CALL(0, ANSWER_AT_ONCE, 8);
            world_finish();
        }
        world.tap = swallow_requests;
        requests_seen = 0;
        CALL(0, ANSWER_AT_ONCE, 8);
        pass(200 * MILLISECOND);

        uint64_t first_ns = request_times_ns[1] - request_times_ns[0];
        assert_in_range(first_ns, 2 * delay_ns + 100 * MICROSECOND,
                        3 * delay_ns + 110 * MICROSECOND);
        for (size_t i = 1; i < 5; i++)
            assert_int_equal(request_times_ns[i + 1] - request_times_ns[i], first_ns << i);
        world_close();
    }
}

TEST(a_deadline_ends_the_call_and_the_handler_learns)
{
    open_sessions(OPTIONS(0));

    struct call_record *call_record = CALL(0, ANSWER_LATER, 8, 8, .timeout_ns = 7 * MILLISECOND);
    pass(7 * MILLISECOND - MICROSECOND);
    assert_int_equal(call_record->status, UNFINISHED);
    assert_false(call_record->held->is_abandoned);
    pass(20 * MICROSECOND);
    assert_int_equal(call_record->status, -ETIMEDOUT);
    assert_true(call_record->held->is_abandoned);
    world_close();
}

TEST(a_dead_peer_is_found_in_the_set_time)
{
    open_sessions(OPTIONS(.peer_timeout_ns = SECOND));
    pass(30 * SECOND);
    assert_int_equal(world.server.core.server.numbers.count, WORLD_CLIENTS);

    struct call_record *orphan = CALL(1, ANSWER_LATER, MIB), *waiting = CALL(0, ANSWER_LATER, 8);
    pass(10 * MILLISECOND);
    world_kill(&world.clients[1]);
    pass(SECOND + MILLISECOND);
    assert_int_equal(server->expired_sessions, 1);
    assert_true(orphan->held->is_abandoned);

    world_kill(&world.server);
    pass(SECOND / 2);
    assert_int_equal(waiting->status, UNFINISHED);
    pass(SECOND / 2 + MILLISECOND);
    assert_int_equal(waiting->status, -EHOSTDOWN);
    /* This session had no call in progress. */
    assert_int_equal(world.sessions[2]->status, -EHOSTDOWN);
    assert_int_equal(CALL(0, ANSWER_AT_ONCE, 8)->status, -EHOSTDOWN);
    assert_int_equal(world.clients[0].core.client.numbers.count, 0);
    world_close();
}

TEST(a_restarted_server_is_not_taken_for_the_old_one)
{
    for (uint32_t moves = 0; moves < 2; moves++) {
        open_sessions(OPTIONS(0));

        struct call_record *call_record = CALL(0, ANSWER_LATER, 8);
        pass(100 * MICROSECOND);
        world_kill(&world.server);
        world.server.node.io.own.address.qpn += moves;
        world_start(&world.server);
        pass(100 * MILLISECOND);
        assert_int_equal(call_record->status, -ECONNRESET);
        world_reconnect(0);
        call_record = CALL(0, ANSWER_AT_ONCE, 8);
        world_finish();
        assert_int_equal(call_record->status, 0);
        world_close();
    }
}

TEST(a_client_that_slept_too_long_goes_on)
{
    open_sessions(OPTIONS(.peer_timeout_ns = 100 * MILLISECOND));
    world.clients[0].node.paused_until_ns = world.fabric.now_ns + SECOND;
    pass(SECOND - 1);
    assert_int_equal(server->expired_sessions, 1);
    CALL(0, ANSWER_AT_ONCE, 8);
    assert_all_answered();
    world_close();
}

TEST(limits_say_try_again)
{
    open_sessions(OPTIONS(.max_backlog = 10, .max_calls = 12, .max_memory_bytes = 1));
    for (size_t i = 0; i < 10; i++)
        assert_int_equal(CALL(0, ANSWER_LATER, 8)->status, UNFINISHED);
    assert_int_equal(CALL(0, ANSWER_LATER, 8)->status, -EAGAIN);
    for (size_t i = 0; i < 8; i++)
        CALL(1, ANSWER_LATER, 8);
    pass(MILLISECOND);
    assert_int_equal(server->unanswered_requests, 12);
    assert_int_equal(server->refused_requests, 10 + 8 - 12);
    world_finish();

    struct call_record *first = CALL(0, ANSWER_LATER, FV_RPC_MAX_SIZE);
    pass(MILLISECOND);
    struct call_record *second = CALL(1, ANSWER_AT_ONCE, MIB);
    world_finish();
    assert_int_equal(first->status, 0);
    assert_int_equal(second->status, -EAGAIN);
    world_close();

    world_open(1, MTU, OPTIONS(.max_sessions = 2));
    pass(MILLISECOND);
    assert_int_equal(
        world.sessions[0]->status + world.sessions[1]->status + world.sessions[2]->status, -EAGAIN);
    world_close();
}

TEST(what_cannot_be_answered_is_an_error)
{
    open_sessions(OPTIONS(0));

    struct call_record *unknown = CALL(0, NO_HANDLER, MIB);
    struct call_record *cramped = CALL(0, ANSWER_AT_ONCE, 8, 5000, .room = 4999);
    struct call_record *huge = CALL(0, ANSWER_AT_ONCE, 8, FV_RPC_MAX_SIZE + 1);
    world_finish();
    assert_int_equal(unknown->status, -ENOSYS);
    assert_int_equal(cramped->status, -EMSGSIZE);
    assert_int_equal(cramped->reported_size, 5000);
    assert_int_equal(huge->status, -EMSGSIZE);
    world_close();
}

static struct {
    struct rpc_header header;
    uint8_t payload[8];
} captured;

static bool capture_request(struct node *to, const struct rpc_header *header,
                            const struct datagram *datagram)
{
    (void)to;
    if (header->kind == RPC_REQUEST)
        memcpy(&captured, datagram->bytes, sizeof(captured));
    return header->kind != RPC_REQUEST;
}

static void expect_drop(struct rpc_node *to, struct rpc_node *from, struct rpc_header header,
                        uint32_t size, const uint64_t *counter)
{
    typeof(captured) packet = captured;
    uint64_t before = *counter;

    packet.header = header;
    node_inject(&to->node, &(struct datagram){from->node.io.own.address, size, (uint8_t *)&packet});
    pass(MICROSECOND);
    assert_int_equal(*counter, before + 1);
}

TEST(a_bad_packet_is_a_counted_drop)
{
    struct rpc_node *there = &world.server, *here = &world.clients[0], *other = &world.clients[1];
    const uint32_t size = sizeof(captured);
    struct rpc_header header;

    open_sessions(OPTIONS(0));
    world.tap = capture_request;

    struct call_record *call_record = CALL(0, ANSWER_AT_ONCE, 8, 8);
    pass(100 * MICROSECOND);
    expect_drop(there, other, captured.header, size, &server->wrong_sender_packets);
    expect_drop(there, here, captured.header, size - 1, &server->malformed_packets);
    expect_drop(there, here, captured.header, 0, &server->malformed_packets);
    header = captured.header, header.version++;
    expect_drop(there, here, header, size, &server->wrong_version_packets);
    header = captured.header, header.kind = RPC_RESET + 1;
    expect_drop(there, here, header, size, &server->malformed_packets);
    header = captured.header, header.size = FV_RPC_MAX_SIZE + 1;
    expect_drop(there, here, header, size, &server->malformed_packets);
    header = captured.header, header.kind = RPC_RESPONSE;
    expect_drop(here, other, header, size, &client->wrong_sender_packets);
    header.code = RPC_OUTCOMES;
    expect_drop(here, there, header, size, &client->malformed_packets);
    header.code = 0, header.token++;
    expect_drop(here, there, header, size, &client->stale_packets);
    assert_int_equal(call_record->runs, 0);
    assert_int_equal(call_record->status, UNFINISHED);
    world.tap = NULL;
    assert_all_answered();
    world_close();
}

TEST(an_empty_path_needs_no_pacing)
{
    open_sessions(OPTIONS(0));
    CALL(0, ANSWER_AT_ONCE, 4 * MIB, 4 * MIB, .uses_pool = true);
    assert_all_answered();
    assert_int_equal(client->paced_packets, 0);
    world_close();
}

TEST(congestion_control_shortens_an_incasts_queue_and_keeps_the_link_full)
{
    struct rpc_incast on, off;

    assert_int_equal(rpc_incast_run(0, &on), 0);
    assert_int_equal(rpc_incast_run(FV_RPC_NO_CONGESTION_CONTROL, &off), 0);
    assert_true(on.median_ns * 3 < off.median_ns);
    assert_true(on.rate_bps > 0.9 * off.rate_bps);
}

TEST(a_slow_port_with_a_short_queue_stays_full_and_stops_dropping)
{
    struct rpc_incast on, off;

    assert_int_equal(rpc_incast_run_bottleneck(0, &on), 0);
    assert_int_equal(rpc_incast_run_bottleneck(FV_RPC_NO_CONGESTION_CONTROL, &off), 0);
    assert_true(on.delivered == 1 && off.delivered < 0.5);
    assert_true(on.rate_bps > 0.95e9 && on.median_ns < 0.5 * off.median_ns);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_arrives_whole_and_is_sent_once),
        cmocka_unit_test(a_small_call_is_one_packet_each_way),
        cmocka_unit_test(bad_weather_fails_no_call),
        cmocka_unit_test(no_call_runs_twice_whatever_restarts),
        cmocka_unit_test(a_buffer_comes_back_only_when_the_device_has_read_it),
        cmocka_unit_test(calls_overtake_a_slow_one_and_a_large_one),
        cmocka_unit_test(a_session_sends_no_more_than_its_credits),
        cmocka_unit_test(resends_follow_the_round_trip_and_back_off),
        cmocka_unit_test(a_deadline_ends_the_call_and_the_handler_learns),
        cmocka_unit_test(a_dead_peer_is_found_in_the_set_time),
        cmocka_unit_test(a_restarted_server_is_not_taken_for_the_old_one),
        cmocka_unit_test(a_client_that_slept_too_long_goes_on),
        cmocka_unit_test(limits_say_try_again),
        cmocka_unit_test(what_cannot_be_answered_is_an_error),
        cmocka_unit_test(a_bad_packet_is_a_counted_drop),
        cmocka_unit_test(an_empty_path_needs_no_pacing),
        cmocka_unit_test(congestion_control_shortens_an_incasts_queue_and_keeps_the_link_full),
        cmocka_unit_test(a_slow_port_with_a_short_queue_stays_full_and_stops_dropping),
    };

    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
