/* Several requests on one QP: which of them complete, and in what order their effects show. */
#include <string.h>

#include "fixture/traffic.h"

#define LARGE_SIZE (256 * KIB + 3)
#define SLOT_SIZE 1000
#define ROUNDS 4

static struct pair pair_open_large(void)
{
    struct options options = default_options();

    options.buffer_size = 2 * LARGE_SIZE;
    return pair_open(options);
}

static struct span slot(const struct endpoint *endpoint, size_t index)
{
    return span_of(endpoint->buffer, index * SLOT_SIZE, SLOT_SIZE);
}

static void list_of_mixed_requests_completes_in_order(void)
{
    const enum ibv_wr_opcode cycle[] = {IBV_WR_SEND, IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE,
                                        IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_SEND_WITH_IMM};
    struct pair pair = pair_open(default_options());
    struct ibv_send_wr requests[60];
    struct span sources[ARRAY_SIZE(requests)];

    for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
        enum ibv_wr_opcode opcode = cycle[i % ARRAY_SIZE(cycle)];

        sources[i] = slot(&pair.a, i);
        span_fill(slot(opcode == IBV_WR_RDMA_READ ? &pair.b : &pair.a, i), i);
        prepare_for(&pair.b, i, opcode, slot(&pair.b, i));
        requests[i] = work_request(i, opcode, &sources[i], slot(&pair.b, i));
    }
    link_requests(requests, ARRAY_SIZE(requests));
    post_list(&pair.a, requests);
    /* The program may reuse both arrays as soon as the post returns. */
    memset(requests, 0, sizeof(requests));
    memset(sources, 0, sizeof(sources));

    for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
        expect_sent(&pair.a, i, cycle[i % ARRAY_SIZE(cycle)], SLOT_SIZE);
        expect_received(&pair.b, i, cycle[i % ARRAY_SIZE(cycle)], SLOT_SIZE);
        expect_span(slot(&pair.a, i), i);
        expect_span(slot(&pair.b, i), i);
    }
}

static void list_of_receives_is_consumed_in_order(void)
{
    struct pair pair = pair_open(default_options());
    struct ibv_recv_wr receives[16];
    struct ibv_sge sges[ARRAY_SIZE(receives)];
    struct ibv_recv_wr *refused;

    for (size_t i = 0; i < ARRAY_SIZE(receives); i++) {
        struct ibv_recv_wr *next = i + 1 < ARRAY_SIZE(receives) ? &receives[i + 1] : NULL;

        sges[i] = slot(&pair.b, i).sge;
        receives[i] =
            (struct ibv_recv_wr){.wr_id = i, .next = next, .sg_list = &sges[i], .num_sge = 1};
    }
    assert_int_equal(ibv_post_recv(pair.b.qp, receives, &refused), 0);
    for (size_t i = 0; i < ARRAY_SIZE(receives); i++) {
        span_fill(slot(&pair.a, i), i);
        post(&pair.a, i, IBV_WR_SEND, slot(&pair.a, i), NO_SPAN);
    }
    for (size_t i = 0; i < ARRAY_SIZE(receives); i++) {
        expect_received(&pair.b, i, IBV_WR_SEND, SLOT_SIZE);
        expect_span(slot(&pair.b, i), i);
    }
}

static void reads_beyond_the_limit_in_flight_wait_their_turn(void)
{
    struct pair pair = pair_open(default_options());

    for (size_t i = 0; i < 8 * MAX_READS_IN_FLIGHT; i++) {
        span_fill(slot(&pair.b, i), i);
        post(&pair.a, i, IBV_WR_RDMA_READ, slot(&pair.a, i), slot(&pair.b, i));
    }
    for (size_t i = 0; i < 8 * MAX_READS_IN_FLIGHT; i++) {
        expect_sent(&pair.a, i, IBV_WR_RDMA_READ, SLOT_SIZE);
        expect_span(slot(&pair.a, i), i);
    }
}

/* Each batch fills the send queue, so one completion has to free the slots of all before it. */
static void only_signalled_requests_complete(void)
{
    struct pair pair = pair_open(default_options());
    const size_t depth = pair.a.options.queue_depth;

    for (size_t first = 0; first < ROUNDS * depth; first += depth) {
        for (size_t i = 0; i < depth; i++) {
            span_fill(slot(&pair.a, i), first + i);
            post_with_flags(&pair.a, first + i, IBV_WR_RDMA_WRITE, slot(&pair.a, i),
                            slot(&pair.b, i), i == depth - 1 ? IBV_SEND_SIGNALED : 0);
        }
        expect_success(&pair.a, first + depth - 1);
        for (size_t i = 0; i < depth; i++)
            expect_span(slot(&pair.b, i), first + i);
    }
    expect_no_completion(pair.a.cq);
}

static void sq_sig_all_completes_every_request(void)
{
    struct options options = default_options();

    options.signal_all = true;

    struct pair pair = pair_open(options);

    for (size_t i = 0; i < 10; i++) {
        span_fill(slot(&pair.a, i), i);
        post_with_flags(&pair.a, i, IBV_WR_RDMA_WRITE, slot(&pair.a, i), slot(&pair.b, i), 0);
    }
    for (size_t i = 0; i < 10; i++) {
        expect_success(&pair.a, i);
        expect_span(slot(&pair.b, i), i);
    }
}

static void echo_behind_a_fence(enum ibv_wr_opcode opcode)
{
    struct pair pair = pair_open_large();
    struct span local = span_of(pair.a.buffer, 0, LARGE_SIZE);
    struct span origin = span_of(pair.b.buffer, 0, LARGE_SIZE);
    struct span echo = span_of(pair.b.buffer, LARGE_SIZE, LARGE_SIZE);

    for (uint32_t round = 0; round < ROUNDS; round++) {
        struct ibv_send_wr requests[] = {work_request(1, IBV_WR_RDMA_READ, &local, origin),
                                         work_request(2, opcode, &local, echo)};

        requests[0].send_flags = 0;
        requests[1].send_flags |= IBV_SEND_FENCE;
        link_requests(requests, ARRAY_SIZE(requests));
        span_fill(origin, round);
        prepare_for(&pair.b, 2, opcode, echo);
        post_list(&pair.a, requests);
        expect_success(&pair.a, 2);
        expect_received(&pair.b, 2, opcode, LARGE_SIZE);
        expect_span(echo, round);
    }
}

static void fenced_send_carries_what_was_just_read(void)
{
    echo_behind_a_fence(IBV_WR_SEND);
}

static void fenced_write_carries_what_was_just_read(void)
{
    echo_behind_a_fence(IBV_WR_RDMA_WRITE);
}

/* A payload this small tempts a driver to copy it when it is posted. */
static void small_fenced_write_carries_what_was_just_read(void)
{
    struct pair pair = pair_open(default_options());
    struct span local = span_of(pair.a.buffer, 0, 16);
    struct span origin = span_of(pair.b.buffer, 0, 16);
    struct span echo = span_of(pair.b.buffer, 16, 16);

    for (uint32_t round = 0; round < 100; round++) {
        span_fill(origin, round);
        post_with_flags(&pair.a, 1, IBV_WR_RDMA_READ, local, origin, 0);
        post_with_flags(&pair.a, 2, IBV_WR_RDMA_WRITE, local, echo,
                        IBV_SEND_FENCE | IBV_SEND_SIGNALED);
        expect_success(&pair.a, 2);
        expect_span(echo, round);
    }
}

static void write_has_landed_when_a_later_send_is_received(void)
{
    struct pair pair = pair_open_large();
    struct span source = span_of(pair.a.buffer, 0, LARGE_SIZE);
    struct span target = span_of(pair.b.buffer, 0, LARGE_SIZE);

    for (uint32_t round = 0; round < ROUNDS; round++) {
        span_fill(source, round);
        post_receive(&pair.b, 2, NO_SPAN);
        post_with_flags(&pair.a, 1, IBV_WR_RDMA_WRITE, source, target, 0);
        post(&pair.a, 2, IBV_WR_SEND, NO_SPAN, NO_SPAN);
        expect_success(&pair.b, 2);
        assert_int_equal(target.bytes[LARGE_SIZE - 1], source.bytes[LARGE_SIZE - 1]);
        expect_span(target, round);
        expect_success(&pair.a, 2);
    }
}

static void read_returns_what_was_just_written(void)
{
    struct pair pair = pair_open_large();
    struct span source = span_of(pair.a.buffer, 0, LARGE_SIZE);
    struct span copy = span_of(pair.a.buffer, LARGE_SIZE, LARGE_SIZE);
    struct span remote = span_of(pair.b.buffer, 0, LARGE_SIZE);

    for (uint32_t round = 0; round < ROUNDS; round++) {
        span_fill(source, round);
        post_with_flags(&pair.a, 1, IBV_WR_RDMA_WRITE, source, remote, 0);
        post(&pair.a, 2, IBV_WR_RDMA_READ, copy, remote);
        expect_success(&pair.a, 2);
        expect_span(copy, round);
    }
}

static void later_write_overwrites_an_earlier_one(void)
{
    struct pair pair = pair_open_large();
    struct span large = span_of(pair.a.buffer, 0, LARGE_SIZE);
    struct span small = span_of(pair.a.buffer, LARGE_SIZE, 16);
    struct span target = span_of(pair.b.buffer, 0, LARGE_SIZE);
    struct span target_end = span_of(pair.b.buffer, LARGE_SIZE - 16, 16);

    span_fill(large, 1);
    span_fill(small, 2);
    post_with_flags(&pair.a, 1, IBV_WR_RDMA_WRITE, large, target, 0);
    post_with_flags(&pair.a, 2, IBV_WR_RDMA_WRITE, small, target_end,
                    IBV_SEND_INLINE | IBV_SEND_SIGNALED);
    expect_success(&pair.a, 2);
    expect_pattern(target.bytes, LARGE_SIZE - 16, 1);
    expect_span(target_end, 2);
}

/*
 * The watcher makes no verbs call while it waits. Its buffer is filled from the end with messages
 * of these sizes, so the byte that it watches is always the buffer's last.
 */
static const size_t watched_sizes[] = {2, 16, 100, 4096, 5000, 70000, LARGE_SIZE};
#define WATCHED_ROUNDS (ROUNDS * ARRAY_SIZE(watched_sizes))

static struct span watched_span(struct region buffer, uint32_t round)
{
    size_t size = watched_sizes[round % ARRAY_SIZE(watched_sizes)];

    return span_of(buffer, buffer.size - size, size);
}

static void watch_last_byte(int socket, void *options)
{
    struct endpoint self = endpoint_open(peer_options(*(struct options *)options));
    uint8_t *expected = memory_new(MEMORY_UNALIGNED, LARGE_SIZE);

    endpoint_connect_over(&self, socket);
    for (uint32_t round = 0; round < WATCHED_ROUNDS; round++) {
        struct span target = watched_span(self.buffer, round);
        const uint8_t *last = &target.bytes[target.sge.length - 1];

        pattern_fill(expected, target.sge.length, round);
        span_wipe(target);
        socket_barrier(socket);
        for (uint64_t start_ns = clock_now_ns();
             __atomic_load_n(last, __ATOMIC_ACQUIRE) == GUARD_BYTE;)
            keep_waiting(start_ns, "the last byte");
        /* Checking from the end is likeliest to catch a copy that is still in progress. */
        for (size_t i = target.sge.length; i-- > 0;) {
            if (target.bytes[i] != expected[i])
                fail_msg("byte %zu of %u came after the last", i, target.sge.length);
        }
    }
    socket_barrier(socket);
}

static void write_to_a_watcher(size_t buffer_size, bool last_byte_apart)
{
    struct options options = default_options();

    options.buffer_size = buffer_size;

    struct child watcher = child_start(watch_last_byte, &options);
    struct endpoint self = endpoint_open(options);
    struct region remote = endpoint_connect_over(&self, watcher.socket);

    for (uint32_t round = 0; round < WATCHED_ROUNDS; round++) {
        struct span source = watched_span(self.buffer, round);

        span_fill(source, round);
        socket_barrier(watcher.socket);
        source.sge.length -= last_byte_apart;
        post_with_flags(&self, 1, IBV_WR_RDMA_WRITE, source, watched_span(remote, round),
                        last_byte_apart ? 0 : IBV_SEND_SIGNALED);
        if (last_byte_apart)
            post(&self, 1, IBV_WR_RDMA_WRITE, span_of(self.buffer, buffer_size - 1, 1),
                 span_of(remote, buffer_size - 1, 1));
        expect_success(&self, 1);
    }
    socket_barrier(watcher.socket);
    child_join(watcher);
}

/* The specification does not promise this, but NICs do it and perftest depends on it. */
static void last_byte_of_a_write_lands_last(void)
{
    write_to_a_watcher(512 * KIB, false);
}

static void last_byte_lands_last_when_it_is_alone_in_its_page(void)
{
    write_to_a_watcher(512 * KIB + 1, false);
}

static void flag_lands_after_the_write_before_it(void)
{
    write_to_a_watcher(512 * KIB, true);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(list_of_mixed_requests_completes_in_order),
        TEST(list_of_receives_is_consumed_in_order),
        TEST(reads_beyond_the_limit_in_flight_wait_their_turn),
        TEST(only_signalled_requests_complete),
        TEST(sq_sig_all_completes_every_request),
        TEST(fenced_send_carries_what_was_just_read),
        TEST(fenced_write_carries_what_was_just_read),
        TEST(small_fenced_write_carries_what_was_just_read),
        TEST(write_has_landed_when_a_later_send_is_received),
        TEST(read_returns_what_was_just_written),
        TEST(later_write_overwrites_an_earlier_one),
        TEST(last_byte_of_a_write_lands_last),
        TEST(last_byte_lands_last_when_it_is_alone_in_its_page),
        TEST(flag_lands_after_the_write_before_it),
    };

    harness_init(argc, argv);
    return !run_over_memory_kinds(tests, ARRAY_SIZE(tests));
}
