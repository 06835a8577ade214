/* Each verb that fv0 lacks says EOPNOTSUPP, and leaves the device working. */
#include <errno.h>

#include "verbs/fixture/traffic.h"

#define expect_no_object(call)               \
    do {                                     \
        errno = 0;                           \
        assert_null(call);                   \
        assert_int_equal(errno, EOPNOTSUPP); \
    } while (0)

#define expect_unsupported(call) assert_int_equal(call, EOPNOTSUPP)

static void other_transports(void)
{
    static const enum ibv_qp_type types[] = {IBV_QPT_RAW_PACKET, IBV_QPT_DRIVER};
    struct pair pair = pair_open(default_options());
    struct ibv_qp_init_attr attributes = qp_init_attributes(&pair.a);

    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        attributes.qp_type = types[i];
        expect_no_object(ibv_create_qp(pair.a.pd, &attributes));
    }
    expect_no_object(ibv_create_wq(pair.a.context, &(struct ibv_wq_init_attr){0}));
    expect_no_object(ibv_create_flow(pair.a.qp, &(struct ibv_flow_attr){0}));
    expect_working(&pair);
}

static void tag_matching(void)
{
    struct pair pair = pair_open(default_options());
    struct ibv_srq_init_attr_ex extended = {
        .attr = {.max_wr = 1, .max_sge = 1},
        .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_CQ,
        .srq_type = IBV_SRQT_TM,
        .pd = pair.a.pd,
        .cq = pair.a.cq,
    };

    expect_no_object(ibv_create_srq_ex(pair.a.context, &extended));
    expect_working(&pair);
}

static void other_kinds_of_memory(void)
{
    struct pair pair = pair_open(default_options());

    expect_no_object(ibv_alloc_dm(pair.a.context, &(struct ibv_alloc_dm_attr){.length = 64}));
    expect_working(&pair);
}

static void extended_queues(void)
{
    struct pair pair = pair_open(default_options());
    struct ibv_qp_init_attr_ex attributes = {
        .send_cq = pair.a.cq,
        .recv_cq = pair.a.cq,
        .cap = pair.a.capacity,
        .qp_type = IBV_QPT_RC,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = pair.a.pd,
        .send_ops_flags = IBV_QP_EX_WITH_TSO,
    };
    struct ibv_cq_init_attr_ex tagged = {.cqe = 1, .wc_flags = IBV_WC_EX_WITH_FLOW_TAG};

    expect_no_object(ibv_create_qp_ex(pair.a.context, &attributes));
    assert_null(ibv_qp_to_qp_ex(pair.a.qp));
    expect_no_object(ibv_create_cq_ex(pair.a.context, &tagged));
    expect_no_object(ibv_create_counters(pair.a.context, &(struct ibv_counters_init_attr){0}));
    expect_working(&pair);
}

static void tuning(void)
{
    struct pair pair = pair_open(default_options());
    struct ibv_ece ece = {.vendor_id = 1};

    expect_unsupported(ibv_modify_qp(pair.a.qp, &(struct ibv_qp_attr){0}, IBV_QP_ALT_PATH));
    expect_unsupported(ibv_set_ece(pair.a.qp, &ece));
    expect_unsupported(ibv_query_ece(pair.a.qp, &ece));
    expect_working(&pair);
}

static void importing(void)
{
    struct pair pair = pair_open(default_options());

    expect_no_object(ibv_import_pd(pair.b.context, pair.a.pd->handle));
    expect_no_object(ibv_import_mr(pair.b.pd, pair.a.buffer.mr->handle));
    expect_no_object(ibv_import_dm(pair.b.context, 0));
    expect_no_object(ibv_import_device(pair.a.context->cmd_fd));
    expect_working(&pair);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(other_transports), TEST(tag_matching), TEST(other_kinds_of_memory),
        TEST(extended_queues),  TEST(tuning),       TEST(importing),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
