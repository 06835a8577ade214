/* FLUSH and ATOMIC WRITE, called as a program that was built with rdma-core 45 or later calls them.
 */
#include <errno.h>
#include <stdatomic.h>

#include "fixture/traffic.h"

/* The system's verbs.h may lack FLUSH, so these are the definitions of newer releases. */
enum {
    WITH_FLUSH = 1 << 11,
    COMPLETED_FLUSH = 8,
    ALLOW_GLOBAL = 1 << 8,
    ALLOW_PERSISTENT = 1 << 9,
    GLOBAL = 1,
    PERSISTENT = 2,
    RANGE = 0,
    WHOLE_REGION = 1,
};

struct newer_qp_ex {
    char older_members[offsetof(struct ibv_qp_ex, wr_atomic_write)];
    void *wr_atomic_write;
    void (*wr_flush)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr, size_t len,
                     uint8_t type, uint8_t level);
};

#define BUFFER_SIZE (256 * KIB)

static struct ibv_qp *try_qp(const struct endpoint *endpoint, enum ibv_qp_type type)
{
    struct ibv_qp_init_attr_ex attributes = {
        .send_cq = endpoint->cq,
        .recv_cq = endpoint->cq,
        .cap = endpoint->capacity,
        .qp_type = type,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = endpoint->pd,
        .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_ATOMIC_WRITE | WITH_FLUSH,
    };

    return ibv_create_qp_ex(endpoint->context, &attributes);
}

static struct pair pair_with(unsigned qp_access, unsigned region_access)
{
    struct options options = default_options();

    options.buffer_size = BUFFER_SIZE;
    options.qp_access = qp_access;

    struct pair pair = pair_open_unconnected(options);
    pair.a.qp = own(try_qp(&pair.a, IBV_QPT_RC), destroy_qp);
    pair.b.buffer = region_register(pair.b.pd, pair.b.buffer.bytes, BUFFER_SIZE, region_access);
    pair_connect(&pair);
    return pair;
}

static struct pair open_pair(void)
{
    return pair_with(FULL_ACCESS | ALLOW_GLOBAL | ALLOW_PERSISTENT, FULL_ACCESS | ALLOW_GLOBAL);
}

static struct ibv_qp_ex *start(const struct endpoint *endpoint, uint64_t id)
{
    struct ibv_qp_ex *builder = ibv_qp_to_qp_ex(endpoint->qp);

    ibv_wr_start(builder);
    builder->wr_id = id;
    builder->wr_flags = IBV_SEND_SIGNALED;
    return builder;
}

static int post_flush(const struct endpoint *endpoint, uint64_t id, struct span range,
                      uint8_t placement, uint8_t selectivity)
{
    struct ibv_qp_ex *builder = start(endpoint, id);

    ((struct newer_qp_ex *)builder)
        ->wr_flush(builder, range.rkey, range.sge.addr, range.sge.length, placement, selectivity);
    return ibv_wr_complete(builder);
}

static void post_atomic_write(const struct endpoint *endpoint, uint64_t id, struct span word,
                              uint64_t value)
{
    struct ibv_qp_ex *builder = start(endpoint, id);

    ibv_wr_atomic_write(builder, word.rkey, word.sge.addr, &value);
    assert_int_equal(ibv_wr_complete(builder), 0);
}

/* Returns the buffer's last aligned word. */
static struct span word_of(struct region buffer)
{
    return span_of(buffer, buffer.size - 8 - (uintptr_t)buffer.bytes % 8, 8);
}

/* This is the commit protocol that the two requests exist for. */
static void word_that_follows_a_flush_announces_the_data(void)
{
    struct pair pair = open_pair();
    struct span local = span_of(pair.a.buffer, 0, BUFFER_SIZE - 16);
    struct span data = span_of(pair.b.buffer, 0, BUFFER_SIZE - 16), word = word_of(pair.b.buffer);

    for (uint64_t round = 1; round <= 10; round++) {
        span_fill(local, round);
        post_with_flags(&pair.a, 0, IBV_WR_RDMA_WRITE, local, data, 0);
        assert_int_equal(post_flush(&pair.a, 1, data, GLOBAL, round % 2), 0);
        post_atomic_write(&pair.a, 2, word, round);
        for (uint64_t start_ns = clock_now_ns(); *(_Atomic uint64_t *)word.bytes != round;)
            keep_waiting(start_ns, "the word");
        expect_span(data, round);
        assert_int_equal(expect_completion(&pair.a, 1, IBV_WC_SUCCESS).opcode, COMPLETED_FLUSH);
        assert_int_equal(expect_completion(&pair.a, 2, IBV_WC_SUCCESS).opcode, IBV_WC_ATOMIC_WRITE);
    }
    expect_no_completion(pair.b.cq);
}

static void atomic_write_changes_eight_bytes_and_needs_only_write_access(void)
{
    const uint64_t value = UINT64_C(0x0102030405060708);
    struct pair pair =
        pair_with(IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    struct span word = word_of(pair.b.buffer);

    post_atomic_write(&pair.a, 1, word, value);
    expect_success(&pair.a, 1);
    assert_memory_equal(word.bytes, &value, sizeof(value));
    expect_untouched_around(pair.b.buffer, word);
}

static void bad_atomic_writes_change_nothing(void)
{
    struct pair misaligned = open_pair();
    struct pair read_only =
        pair_with(FULL_ACCESS, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
    struct pair closed = pair_with(IBV_ACCESS_REMOTE_ATOMIC, FULL_ACCESS);

    post_atomic_write(&misaligned.a, 1, span_of(misaligned.b.buffer, 4, 8), 1);
    expect_completion(&misaligned.a, 1, IBV_WC_REM_INV_REQ_ERR);
    expect_untouched(misaligned.b.buffer);
    post_atomic_write(&read_only.a, 1, word_of(read_only.b.buffer), 1);
    expect_completion(&read_only.a, 1, IBV_WC_REM_ACCESS_ERR);
    expect_untouched(read_only.b.buffer);
    post_atomic_write(&closed.a, 1, word_of(closed.b.buffer), 1);
    expect_completion(&closed.a, 1, IBV_WC_REM_INV_REQ_ERR);
    expect_untouched(closed.b.buffer);
}

static void expect_flush(struct pair pair, size_t size, uint8_t placement, uint8_t selectivity,
                         enum ibv_wc_status status)
{
    assert_int_equal(
        post_flush(&pair.a, 1, span_of(pair.b.buffer, 0, size), placement, selectivity), 0);
    expect_completion(&pair.a, 1, status);
}

static void flush_checks_its_range_and_both_permissions(void)
{
    expect_flush(open_pair(), BUFFER_SIZE, GLOBAL, RANGE, IBV_WC_SUCCESS);
    expect_flush(open_pair(), BUFFER_SIZE + 1, GLOBAL, RANGE, IBV_WC_REM_ACCESS_ERR);
    expect_flush(open_pair(), BUFFER_SIZE + 1, GLOBAL, WHOLE_REGION, IBV_WC_SUCCESS);
    expect_flush(pair_with(FULL_ACCESS | ALLOW_GLOBAL, FULL_ACCESS), 8, GLOBAL, WHOLE_REGION,
                 IBV_WC_REM_ACCESS_ERR);
    expect_flush(pair_with(FULL_ACCESS, FULL_ACCESS | ALLOW_GLOBAL), 8, GLOBAL, RANGE,
                 IBV_WC_REM_INV_REQ_ERR);
}

static void ordinary_memory_is_never_called_persistent(void)
{
    struct pair pair = open_pair();

    assert_null(ibv_reg_mr(pair.b.pd, pair.b.buffer.bytes, 8, FULL_ACCESS | ALLOW_PERSISTENT));
    assert_int_equal(errno, EINVAL);
    expect_flush(pair, 8, GLOBAL | PERSISTENT, RANGE, IBV_WC_REM_ACCESS_ERR);
}

static void unknown_flushes_and_unreliable_transports_are_refused(void)
{
    struct pair pair = open_pair();
    struct span range = span_all(pair.b.buffer);

    assert_int_equal(post_flush(&pair.a, 1, range, 0, RANGE), EINVAL);
    assert_int_equal(post_flush(&pair.a, 1, range, 4, RANGE), EINVAL);
    assert_int_equal(post_flush(&pair.a, 1, range, GLOBAL, 2), EINVAL);
    assert_null(try_qp(&pair.a, IBV_QPT_UC));
    assert_int_equal(errno, EOPNOTSUPP);
    expect_working(&pair);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(bad_atomic_writes_change_nothing),
        TEST(flush_checks_its_range_and_both_permissions),
        TEST(ordinary_memory_is_never_called_persistent),
        TEST(unknown_flushes_and_unreliable_transports_are_refused),
    };
    const struct test over_memory[] = {
        TEST(word_that_follows_a_flush_announces_the_data),
        TEST(atomic_write_changes_eight_bytes_and_needs_only_write_access),
    };

    harness_init(argc, argv);

    bool passed = harness_run(tests, ARRAY_SIZE(tests), NULL);
    return !(run_over_memory_kinds(over_memory, ARRAY_SIZE(over_memory)) && passed);
}
