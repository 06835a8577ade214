/* RMA's commands and transfers, on virtual time. */
#include <errno.h>

#include "bench/simulator/rma_incast.h"
#include "services/rma_world.h"
#include "unit/unit.h"

#define PENDING 1

static void note(int status, void *result)
{
    assert_int_equal(*(int *)result, PENDING);
    *(int *)result = status;
}

static void start(uint32_t operation, uint64_t offset, void *buffer, size_t size, int *result)
{
    *result = PENDING;
    assert_int_equal(
        transfer_start(world.peer,
                       &(struct fv_rma_transfer){
                           .region = REGION, operation, offset, buffer, size, 0, note, result}),
        0);
}

static int finish(const int *result)
{
    for (uint64_t end_ns = world.fabric.now_ns + 10 * SECOND; *result == PENDING;) {
        assert_true(world.fabric.now_ns < end_ns);
        fabric_run(&world.fabric, 20 * MICROSECOND);
    }
    return *result;
}

static int transfer(uint32_t operation, uint64_t offset, void *buffer, size_t size)
{
    int result;

    start(operation, offset, buffer, size, &result);
    return finish(&result);
}

static void grant(uint32_t operations)
{
    for (uint32_t operation = 1; operation <= operations; operation *= 2) {
        struct fv_rma_grant given = world_grant(operation);

        if (operation & operations)
            assert_int_equal(peer_add_grant(world.peer, &given), 0);
    }
}

static void open_world(uint32_t seed, uint32_t mtu_bytes, struct fv_rma_options options)
{
    world_open(seed, mtu_bytes, options);
    grant(ALL_OPERATIONS);
}

TEST(transfers_are_exact_through_loss_disorder_and_restarts)
{
    static uint8_t expected[REGION_BYTES];
    uint64_t retries = 0;

    for (uint32_t seed = 0; seed < 30; seed++) {
        open_world(seed, MIN_MTU_BYTES << seed % 5, (struct fv_rma_options){0});
        world.fabric.impairments = (struct impairments){0.01, 0.03, 0.03, 3 * MILLISECOND};
        memcpy(expected, world.region, REGION_BYTES);
        for (uint32_t i = 0; i < 12; i++) {
            size_t size = fabric_random(&world.fabric, (REGION_BYTES >> i % 4 * 5) + 1);
            size_t at = fabric_random(&world.fabric, REGION_BYTES - size + 1);
            int result;

            pattern_fill(expected + at, size, seed + i);
            start(FV_RMA_WRITE, at, expected + at, size, &result);
            fabric_run(&world.fabric, 10 * MICROSECOND);
            if (i == 4)
                world_restart_target();
            assert_int_equal(finish(&result), 0);
            assert_int_equal(transfer(FV_RMA_READ, at, world.buffer, size), 0);
            assert_memory_equal(world.buffer, expected + at, size);
        }
        retries += world.client.core.stats.retries;
        world_close();
        assert_memory_equal(world.region, expected, REGION_BYTES);
    }
    assert_true(retries > 100);
}

TEST(a_completion_tells_both_delays)
{
    world_open(1, MIN_MTU_BYTES, (struct fv_rma_options){.window_packets = 32});
    world_submit(world_grant(FV_RMA_READ), 0, FV_RMA_MAX_COMMAND_SIZE);
    world_submit(world_grant(FV_RMA_READ), 0, 1);

    /* The small read would fit, but must wait until there is room for the largest. */
    struct fv_rma_completion first = world_await(), second = world_await();
    assert_int_equal(first.status | second.status | first.issue_delay_ns, 0);
    assert_in_range(first.total_delay_ns, 2 * world.fabric.delay_ns, 20 * MICROSECOND);
    assert_int_equal(second.issue_delay_ns, first.total_delay_ns);
    assert_true(second.total_delay_ns > second.issue_delay_ns + 2 * world.fabric.delay_ns);
    world_close();
}

TEST(each_failure_has_its_reason)
{
    world_open(1, MIN_MTU_BYTES, (struct fv_rma_options){.window_packets = 32, .max_commands = 2});

    struct fv_rma_grant read = world_grant(FV_RMA_READ), write = world_grant(FV_RMA_WRITE);
    struct fv_rma_command params = {.grant = &read, 0, world.buffer, 1, 0, TIMEOUT_NS / 2};

    world.held_kinds = 1 << RMA_DATA;
    world_submit(read, 0, FV_RMA_MAX_COMMAND_SIZE);
    assert_int_equal(command_submit(world.peer, &params, world.fabric.now_ns), 0);
    assert_int_equal(command_submit(world.peer, &params, world.fabric.now_ns), -EAGAIN);
    assert_int_equal(world_await().status, -ETIME);
    assert_int_equal(world_await().status, -ETIMEDOUT);
    assert_int_equal(world.target.core.stats.served_reads, 1);

    /* The first write holds the target's window, and the second waits for it. */
    world.held_kinds = 1 << RMA_SUPPLY;
    world_submit(write, 0, FV_RMA_MAX_COMMAND_SIZE);
    world_submit(write, 0, 1);
    assert_int_equal(world_await().status, -EBUSY);
    assert_int_equal(world_await().status, -ECOMM);
    assert_int_equal(world.target.core.stats.abandoned_writes, 1);

    params.size = FV_RMA_MAX_COMMAND_SIZE + 1;
    assert_int_equal(command_submit(world.peer, &params, 0), -EMSGSIZE);
    params.service_class = FV_RMA_CLASSES;
    assert_int_equal(command_submit(world.peer, &params, 0), -EINVAL);
    assert_true(world_is_untouched());
    world_close();
}

TEST(a_target_that_was_held_up_makes_no_late_write)
{
    world_open(1, MAX_MTU_BYTES, (struct fv_rma_options){0});
    world_submit(world_grant(FV_RMA_WRITE), 0, 100);
    fabric_run(&world.fabric, 4 * MICROSECOND);
    world.target.node.paused_until_ns = world.fabric.now_ns + 2 * TIMEOUT_NS;
    assert_int_equal(world_await().status, -ECOMM);
    assert_int_equal(world_last(RMA_SUPPLY).datagram.size, RMA_OVERHEAD_BYTES + 100);
    world_close();
    assert_true(world_is_untouched());
}

TEST(a_client_that_was_held_up_takes_its_answers_before_its_timers)
{
    world_open(1, MAX_MTU_BYTES, (struct fv_rma_options){0});
    for (int i = 0; i < 100; i++)
        world_submit(world_grant(FV_RMA_READ), 0, 1);
    fabric_run(&world.fabric, 100);
    world.client.node.paused_until_ns = world.fabric.now_ns + 2 * TIMEOUT_NS;
    for (int i = 0; i < 100; i++)
        assert_int_equal(world_await().status, 0);
    world_close();
}

TEST(a_flood_of_reads_is_refused_and_not_queued)
{
    uint32_t refused = 0;

    world_open(1, MAX_MTU_BYTES,
               (struct fv_rma_options){.window_packets = 1024, .max_commands = 1024});
    for (int i = 0; i < 1000; i++)
        world_submit(world_grant(FV_RMA_READ), 0, 4000);
    for (int i = 0; i < 1000; i++)
        refused += world_await().status == -EBUSY;
    assert_in_range(refused, 100, 600);
    world_close();
}

TEST(an_urgent_command_passes_a_full_fifo)
{
    world_open(1, MAX_MTU_BYTES, (struct fv_rma_options){.window_packets = 32});

    struct fv_rma_grant read = world_grant(FV_RMA_READ);
    struct fv_rma_command urgent = {.grant = &read, 0, world.buffer, 1, 1, .context = &urgent};
    uint32_t passed = 0;

    for (int i = 0; i < 200; i++)
        world_submit(read, 0, 4000);
    fabric_run(&world.fabric, MICROSECOND);
    assert_int_equal(command_submit(world.peer, &urgent, world.fabric.now_ns), 0);
    while (world_await().context != &urgent)
        passed++;
    assert_in_range(passed, 1, 32);
    world_close();
}

TEST(transfers_to_a_dead_target_fail_together_and_in_time)
{
    int results[20];

    open_world(1, MAX_MTU_BYTES, (struct fv_rma_options){.peer_timeout_ns = SECOND});
    rma_node_kill(&world.target);
    for (size_t i = 0; i < ARRAY_SIZE(results); i++)
        start(i % 2 ? FV_RMA_WRITE : FV_RMA_READ, 0, world.buffer, REGION_BYTES, &results[i]);
    fabric_run(&world.fabric, SECOND * 9 / 10);
    assert_int_equal(results[0], PENDING);
    assert_true(world.peer->reads.window.window < 1);
    assert_in_range(world.client.core.stats.sent_packets, 16, 60);
    fabric_run(&world.fabric, SECOND);
    for (size_t i = 0; i < ARRAY_SIZE(results); i++)
        assert_int_equal(results[i], i % 2 ? -ECOMM : -ETIMEDOUT);

    world_restart_target();
    assert_int_equal(transfer(FV_RMA_READ, 0, world.buffer, REGION_BYTES), 0);
    world_close();
}

TEST(detaching_cancels_all_and_leaves_the_buffer_alone)
{
    int results[3];

    open_world(1, MIN_MTU_BYTES, (struct fv_rma_options){0});
    world_submit(world_grant(FV_RMA_READ), 0, 1);
    for (size_t i = 0; i < ARRAY_SIZE(results); i++)
        start(FV_RMA_READ, 0, world.buffer, REGION_BYTES, &results[i]);
    fabric_run(&world.fabric, MICROSECOND);
    peer_destroy(world.peer);
    assert_int_equal(world_await().status, -ECANCELED);
    for (size_t i = 0; i < ARRAY_SIZE(results); i++)
        assert_int_equal(finish(&results[i]), -ECANCELED);
    world_close();
    assert_int_equal(world.buffer[0], POISON);
}

TEST(rotation_fails_no_transfer_if_the_grants_come_first)
{
    static uint8_t half[REGION_BYTES / 2];

    for (uint32_t seed = 0; seed < 8; seed++) {
        open_world(seed, 1024, (struct fv_rma_options){0});
        world.fabric.impairments =
            (struct impairments){seed % 2 * 0.04, 0.02, 0.05, 100 * MICROSECOND};
        for (uint32_t i = 0; i < 25; i++) {
            int read, written;

            pattern_fill(&world.key, sizeof(world.key), 100 + i);
            grant(FV_RMA_READ | FV_RMA_WRITE);
            pattern_fill(half, sizeof(half), i);
            start(FV_RMA_READ, 0, world.buffer, sizeof(half), &read);
            start(FV_RMA_WRITE, sizeof(half), half, sizeof(half), &written);
            assert_int_equal(transfer(FV_RMA_REKEY, 0, &world.key, sizeof(world.key)), 0);
            assert_int_equal(finish(&read) | finish(&written), 0);
            assert_true(pattern_holds(world.buffer, sizeof(half), REGION_SEED));
            assert_memory_equal(world.region + sizeof(half), half, sizeof(half));
        }
        assert_int_equal(transfer(FV_RMA_READ, 0, NULL, 0), 0);
        assert_int_equal(keyring_count(keyrings_find(&world.peer->keyrings, REGION, FV_RMA_READ)),
                         1);

        assert_int_equal(transfer(FV_RMA_REKEY, 0, half, sizeof(world.key)), 0);
        assert_int_equal(transfer(FV_RMA_READ, 0, world.buffer, REGION_BYTES), -EACCES);
        world_close();
    }
}

TEST(each_delay_cuts_its_own_window)
{
    for (int is_local = 0; is_local < 2; is_local++) {
        /* A slow link causes remote delay, and a small solicitation window causes local delay. */
        open_world(1, is_local ? MIN_MTU_BYTES : MAX_MTU_BYTES,
                   (struct fv_rma_options){.window_packets = is_local ? 32 : 128});
        world.fabric.link_bps = is_local ? 1e9 : 1e8;
        for (int i = 0; i < 4; i++)
            assert_int_equal(transfer(FV_RMA_READ, 0, world.buffer, REGION_BYTES), 0);

        double local = world.client.core.transfers.window.window;
        double remote = world.peer->reads.window.window;
        assert_true(is_local ? local < 5 && remote >= 16 : remote < 4 && local >= 16);
        assert_true(world.peer->writes.window.window == AIMD_INITIAL_WINDOW);
        world_close();
    }
}

/* The path's round trip alone is three times `remote_delay_ns`. */
TEST(a_delay_that_is_not_congestion_starves_no_transfer)
{
    open_world(1, MAX_MTU_BYTES, (struct fv_rma_options){0});
    world.fabric.delay_ns = 300 * MICROSECOND;

    uint64_t start_ns = world.fabric.now_ns, commands = 0;
    for (; commands < 1000; commands += REGION_BYTES / world.peer->chunk_bytes + 1)
        assert_int_equal(transfer(FV_RMA_READ, 0, world.buffer, REGION_BYTES), 0);
    assert_true(world.fabric.now_ns - start_ns < commands * 2 * world.fabric.delay_ns);
    world_close();
}

TEST(an_incast_drops_nothing_and_is_shared_evenly)
{
    for (uint32_t operation = FV_RMA_READ; operation <= FV_RMA_WRITE; operation++) {
        struct rma_incast figures;

        assert_int_equal(rma_incast_run(operation, &figures), 0);
        assert_true(figures.delivered == 1 && figures.fairness >= 0.95 && figures.rate_bps > 20e9);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transfers_are_exact_through_loss_disorder_and_restarts),
        cmocka_unit_test(a_completion_tells_both_delays),
        cmocka_unit_test(each_failure_has_its_reason),
        cmocka_unit_test(a_target_that_was_held_up_makes_no_late_write),
        cmocka_unit_test(a_client_that_was_held_up_takes_its_answers_before_its_timers),
        cmocka_unit_test(a_flood_of_reads_is_refused_and_not_queued),
        cmocka_unit_test(an_urgent_command_passes_a_full_fifo),
        cmocka_unit_test(transfers_to_a_dead_target_fail_together_and_in_time),
        cmocka_unit_test(detaching_cancels_all_and_leaves_the_buffer_alone),
        cmocka_unit_test(rotation_fails_no_transfer_if_the_grants_come_first),
        cmocka_unit_test(each_delay_cuts_its_own_window),
        cmocka_unit_test(a_delay_that_is_not_congestion_starves_no_transfer),
        cmocka_unit_test(an_incast_drops_nothing_and_is_shared_evenly),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
