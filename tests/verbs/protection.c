/* A request with a bad key, a bad range or a missing access right fails, and writes nothing. */
#include <stdlib.h>

#include "fixture/traffic.h"

#define SIZE 100

/* Returns a span of the endpoint's buffer that is invalid in exactly one respect. */
typedef struct span bad_span_maker(const struct endpoint *endpoint);

static struct span good(const struct endpoint *endpoint)
{
    return span_of(endpoint->buffer, 0, SIZE);
}

static struct span with_keys_flipped(const struct endpoint *endpoint, uint32_t bits)
{
    struct span span = good(endpoint);

    span.sge.lkey ^= bits;
    span.rkey ^= bits;
    return span;
}

static struct span key_one_bit_off(const struct endpoint *endpoint)
{
    return with_keys_flipped(endpoint, 1);
}

static struct span key_far_off(const struct endpoint *endpoint)
{
    return with_keys_flipped(endpoint, 0xffffff00);
}

static struct span registered_again(const struct endpoint *endpoint, struct ibv_pd *pd,
                                    unsigned access)
{
    return span_of(region_register(pd, endpoint->buffer.bytes, endpoint->buffer.size, access), 0,
                   SIZE);
}

static struct span deregistered(const struct endpoint *endpoint)
{
    release(endpoint->buffer.mr);
    return good(endpoint);
}

static struct span in_another_pd(const struct endpoint *endpoint)
{
    return registered_again(endpoint, pd_new(endpoint->context), FULL_ACCESS);
}

static struct span one_byte_early(const struct endpoint *endpoint)
{
    struct span span = good(endpoint);

    span.sge.addr--;
    return span;
}

static struct span one_byte_too_long(const struct endpoint *endpoint)
{
    return span_of(endpoint->buffer, endpoint->buffer.size - SIZE + 1, SIZE);
}

static struct span wrapping_around(const struct endpoint *endpoint)
{
    struct span span = good(endpoint);

    span.sge.addr = UINT64_MAX - SIZE / 2;
    return span;
}

static struct span read_only(const struct endpoint *endpoint)
{
    return registered_again(endpoint, endpoint->pd, IBV_ACCESS_REMOTE_READ);
}

static struct span without_remote_write(const struct endpoint *endpoint)
{
    return registered_again(endpoint, endpoint->pd, FULL_ACCESS & ~IBV_ACCESS_REMOTE_WRITE);
}

static struct span without_remote_read(const struct endpoint *endpoint)
{
    return registered_again(endpoint, endpoint->pd, FULL_ACCESS & ~IBV_ACCESS_REMOTE_READ);
}

/* Posts unsignalled, because a failed request completes anyway. Returns that completion. */
static struct ibv_wc attempt(const struct pair *pair, enum ibv_wr_opcode opcode, struct span local,
                             struct span remote)
{
    bool inward = opcode == IBV_WR_RDMA_READ;

    span_fill(span_all(inward ? pair->b.buffer : pair->a.buffer), 1);
    prepare_for(&pair->b, 1, opcode, remote);
    post_with_flags(&pair->a, 1, opcode, local, remote, 0);

    struct ibv_wc completion = next_completion(pair->a.cq);

    assert_int_equal(completion.wr_id, 1);
    expect_untouched(inward ? pair->a.buffer : pair->b.buffer);
    return completion;
}

static void expect_local_protection_error(struct ibv_wc completion)
{
    if (completion.status != IBV_WC_LOC_QP_OP_ERR ||
        !skip_check_on_soft_roce("calls a bad local key or range a QP operation error"))
        expect_status(completion, IBV_WC_LOC_PROT_ERR);
}

static void refuse_local(enum ibv_wr_opcode opcode, bad_span_maker *make_bad)
{
    struct pair pair = pair_open(default_options());

    expect_local_protection_error(attempt(&pair, opcode, make_bad(&pair.a), good(&pair.b)));
    assert_int_equal(qp_state(pair.a.qp), IBV_QPS_ERR);
    assert_int_equal(qp_state(pair.b.qp), IBV_QPS_RTS);
}

static void refuse_remote(enum ibv_wr_opcode opcode, bad_span_maker *make_bad)
{
    struct pair pair = pair_open(default_options());

    expect_status(attempt(&pair, opcode, good(&pair.a), make_bad(&pair.b)), IBV_WC_REM_ACCESS_ERR);
    assert_int_equal(qp_state(pair.a.qp), IBV_QPS_ERR);
}

static void refuse_receive(bad_span_maker *make_bad)
{
    struct pair pair = pair_open(default_options());

    expect_status(attempt(&pair, IBV_WR_SEND, good(&pair.a), make_bad(&pair.b)), IBV_WC_REM_OP_ERR);
    expect_local_protection_error(next_completion(pair.b.cq));
}

static void refuse_in_every_role(bad_span_maker *make_bad)
{
    refuse_local(IBV_WR_SEND, make_bad);
    refuse_local(IBV_WR_RDMA_WRITE, make_bad);
    refuse_local(IBV_WR_RDMA_READ, make_bad);
    refuse_remote(IBV_WR_RDMA_WRITE, make_bad);
    refuse_remote(IBV_WR_RDMA_WRITE_WITH_IMM, make_bad);
    refuse_remote(IBV_WR_RDMA_READ, make_bad);
    refuse_receive(make_bad);
}

static void key_that_is_one_bit_off_is_refused(void)
{
    refuse_in_every_role(key_one_bit_off);
}

static void key_that_is_far_off_is_refused(void)
{
    refuse_in_every_role(key_far_off);
}

static void deregistered_key_is_refused(void)
{
    refuse_in_every_role(deregistered);
}

static void key_of_another_pd_is_refused(void)
{
    refuse_in_every_role(in_another_pd);
}

static void range_that_starts_before_the_region_is_refused(void)
{
    refuse_in_every_role(one_byte_early);
}

static void range_that_ends_after_the_region_is_refused(void)
{
    refuse_in_every_role(one_byte_too_long);
}

static void range_that_wraps_around_is_refused(void)
{
    refuse_in_every_role(wrapping_around);
}

static void region_without_local_write_takes_no_data(void)
{
    refuse_local(IBV_WR_RDMA_READ, read_only);
    refuse_receive(read_only);
}

static void region_without_remote_write_refuses_writes(void)
{
    refuse_remote(IBV_WR_RDMA_WRITE, without_remote_write);
    refuse_remote(IBV_WR_RDMA_WRITE_WITH_IMM, without_remote_write);
}

static void region_without_remote_read_refuses_reads(void)
{
    refuse_remote(IBV_WR_RDMA_READ, without_remote_read);
}

/* The first packet names the whole range, so not even the part that fits may land. */
static void long_write_that_overruns_the_region_writes_nothing(void)
{
    struct pair pair = pair_open(default_options());
    struct span overrun = span_of(pair.b.buffer, 1, pair.b.buffer.size);

    span_fill(span_all(pair.a.buffer), 1);
    post(&pair.a, 1, IBV_WR_RDMA_WRITE, span_all(pair.a.buffer), overrun);
    expect_completion(&pair.a, 1, IBV_WC_REM_ACCESS_ERR);
    /* Behind a gate, the chunks that fit are WRITEs of their own. */
    if (getenv("TEST_WRITES_MAY_BE_SPLIT"))
        span_wipe(span_of(pair.b.buffer, 1, pair.b.buffer.size - 1));
    expect_untouched(pair.b.buffer);
}

static void key_stops_working_when_its_region_is_deregistered(void)
{
    struct pair pair = pair_open(default_options());

    expect_working(&pair);
    expect_status(attempt(&pair, IBV_WR_RDMA_WRITE, good(&pair.a), deregistered(&pair.b)),
                  IBV_WC_REM_ACCESS_ERR);
}

/* Devices differ on whether this is an invalid request or an access error. */
static void refuse_by_qp_access(enum ibv_wr_opcode opcode, unsigned withheld,
                                enum ibv_wr_opcode still_allowed)
{
    struct pair pair = pair_open_unconnected(default_options());

    pair.b.options.qp_access &= ~withheld;
    pair_connect(&pair);
    expect_delivery(&pair, still_allowed, good(&pair.a), good(&pair.b));

    struct ibv_wc completion = attempt(&pair, opcode, good(&pair.a), good(&pair.b));

    if (completion.status != IBV_WC_REM_INV_REQ_ERR)
        expect_status(completion, IBV_WC_REM_ACCESS_ERR);
}

static void qp_without_remote_write_refuses_writes(void)
{
    refuse_by_qp_access(IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE, IBV_WR_RDMA_READ);
}

static void qp_without_remote_read_refuses_reads(void)
{
    refuse_by_qp_access(IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ, IBV_WR_RDMA_WRITE);
}

static void access_violation_fails_the_responder_too(void)
{
    struct pair pair = pair_open(default_options());

    post_receive(&pair.b, 2, NO_SPAN);
    expect_status(attempt(&pair, IBV_WR_RDMA_WRITE, good(&pair.a), key_one_bit_off(&pair.b)),
                  IBV_WC_REM_ACCESS_ERR);
    expect_completion(&pair.b, 2, IBV_WC_WR_FLUSH_ERR);
    assert_int_equal(qp_state(pair.b.qp), IBV_QPS_ERR);
}

static void write_with_immediate_and_a_bad_key_fails_its_receive(void)
{
    struct pair pair = pair_open(default_options());

    expect_status(
        attempt(&pair, IBV_WR_RDMA_WRITE_WITH_IMM, good(&pair.a), key_one_bit_off(&pair.b)),
        IBV_WC_REM_ACCESS_ERR);

    struct ibv_wc receive = next_completion(pair.b.cq);
    assert_int_equal(receive.wr_id, 1);
    if (receive.status != IBV_WC_REM_ACCESS_ERR ||
        !skip_check_on_soft_roce("gives the receive the requester's status"))
        expect_status(receive, IBV_WC_LOC_ACCESS_ERR);
    assert_int_equal(qp_state(pair.b.qp), IBV_QPS_ERR);
}

static void bad_key_in_a_later_sge_is_refused(void)
{
    struct pair pair = pair_open(default_options());
    struct ibv_sge sges[] = {good(&pair.a).sge, key_one_bit_off(&pair.a).sge};
    struct ibv_send_wr request = work_request(1, IBV_WR_RDMA_WRITE, &NO_SPAN, good(&pair.b));

    request.sg_list = sges;
    request.num_sge = ARRAY_SIZE(sges);
    post_list(&pair.a, &request);
    expect_local_protection_error(next_completion(pair.a.cq));
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(key_that_is_one_bit_off_is_refused),
        TEST(key_that_is_far_off_is_refused),
        TEST(deregistered_key_is_refused),
        TEST(key_of_another_pd_is_refused),
        TEST(range_that_starts_before_the_region_is_refused),
        TEST(range_that_ends_after_the_region_is_refused),
        TEST(range_that_wraps_around_is_refused),
        TEST(region_without_local_write_takes_no_data),
        TEST(region_without_remote_write_refuses_writes),
        TEST(region_without_remote_read_refuses_reads),
        TEST(long_write_that_overruns_the_region_writes_nothing),
        TEST(key_stops_working_when_its_region_is_deregistered),
        TEST(qp_without_remote_write_refuses_writes),
        TEST(qp_without_remote_read_refuses_reads),
        TEST(access_violation_fails_the_responder_too),
        TEST(write_with_immediate_and_a_bad_key_fails_its_receive),
        TEST(bad_key_in_a_later_sge_is_refused),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
