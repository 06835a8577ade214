/*
 * What programs do that would bypass the gate. This program is apart from programs.c because it is
 * linked with mlx5dv_init_obj(), which changes how the gate treats every QP of a process.
 */
#include <errno.h>
#include <infiniband/mlx5dv.h>

#include "verbs/fixture/traffic.h"

#define DEVX_CREATE_QP 0x500

static int expose_cq(struct ibv_cq *cq, struct mlx5dv_cq *exposed)
{
    return mlx5dv_init_obj(&(struct mlx5dv_obj){.cq = {cq, exposed}}, MLX5DV_OBJ_CQ);
}

static void expect_cqe(const struct mlx5dv_cq *exposed, size_t index, uint8_t opcode, size_t size)
{
    const volatile struct mlx5_cqe64 *cqe = (struct mlx5_cqe64 *)exposed->buf + index;

    for (uint64_t start_ns = clock_now_ns(); cqe->op_own >> 4 == MLX5_CQE_INVALID;)
        keep_waiting(start_ns, "the CQE");
    assert_int_equal(cqe->op_own >> 4, opcode);
    assert_int_equal(be32toh(cqe->byte_cnt), size);
}

/* The CQ already has a QP and a completion, and takes both sends and receives. */
static void cq_is_read_directly(void)
{
    struct pair pair = pair_open(default_options());
    struct span ours = span_all(pair.a.buffer), theirs = span_all(pair.b.buffer);
    struct mlx5dv_cq exposed = {0};

    post_receive(&pair.a, 0, ours);
    post_receive(&pair.b, 0, theirs);
    post(&pair.a, 0, IBV_WR_SEND, ours, NO_SPAN);
    expect_success(&pair.b, 0);
    assert_int_equal(expose_cq(pair.a.cq, &exposed), 0);
    expect_cqe(&exposed, 0, MLX5_CQE_REQ, pair.a.options.buffer_size);
    post(&pair.b, 1, IBV_WR_SEND, span_of(pair.b.buffer, 0, 100), NO_SPAN);
    expect_cqe(&exposed, 1, MLX5_CQE_RESP_SEND, 100);
}

static struct ibv_qp_init_attr_ex extended_attributes(const struct endpoint *endpoint)
{
    return (struct ibv_qp_init_attr_ex){
        .send_cq = endpoint->cq,
        .recv_cq = endpoint->cq,
        .cap = endpoint->capacity,
        .qp_type = IBV_QPT_RC,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = endpoint->pd,
        .send_ops_flags = IBV_QP_EX_WITH_SEND,
    };
}

static struct ibv_qp *create_with_raw_wqes(const struct endpoint *endpoint)
{
    struct ibv_qp_init_attr_ex init = extended_attributes(endpoint);

    return mlx5dv_create_qp(
        endpoint->context, &init,
        &(struct mlx5dv_qp_init_attr){.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS,
                                      .send_ops_flags = MLX5DV_QP_EX_WITH_RAW_WQE});
}

static struct ibv_qp *create_on_vendor_cq(const struct endpoint *endpoint)
{
    struct ibv_qp_init_attr init = qp_init_attributes(endpoint);
    struct ibv_cq_ex *cq =
        mlx5dv_create_cq(endpoint->context, &(struct ibv_cq_init_attr_ex){.cqe = 16}, NULL);

    init.send_cq = own(ibv_cq_ex_to_cq(cq), destroy_cq);
    return ibv_create_qp(endpoint->pd, &init);
}

static void every_bypass_is_open(void)
{
    struct endpoint endpoint = endpoint_open(default_options());

    assert_true(mlx5dv_is_supported(endpoint.context->device));
    own(create_with_raw_wqes(&endpoint), destroy_qp);
    own(create_on_vendor_cq(&endpoint), destroy_qp);
}

static void expect_refused(const void *object)
{
    assert_null(object);
    assert_int_equal(errno, EOPNOTSUPP);
}

static void every_bypass_is_refused(void)
{
    struct options options = default_options();

    options.buffer_size = MIB;

    struct pair pair = pair_open(options);
    assert_false(mlx5dv_is_supported(pair.a.context->device));
    expect_refused(create_with_raw_wqes(&pair.a));
    expect_refused(create_on_vendor_cq(&pair.a));
    assert_int_equal(expose_cq(pair.a.cq, &(struct mlx5dv_cq){0}), EOPNOTSUPP);
    expect_delivery(&pair, IBV_WR_RDMA_WRITE, span_all(pair.a.buffer), span_all(pair.b.buffer));
}

/* The card has no DEVX either, so for these two only the log tells who has refused. */
static void devx_context_is_refused(void)
{
    expect_refused(mlx5dv_open_device(
        device_open()->device, &(struct mlx5dv_context_attr){.flags = MLX5DV_CONTEXT_FLAGS_DEVX}));
}

static void devx_qp_is_refused(void)
{
    __be16 command[8] = {htobe16(DEVX_CREATE_QP)}, response[8];

    expect_refused(mlx5dv_devx_obj_create(device_open(), command, sizeof(command), response,
                                          sizeof(response)));
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(cq_is_read_directly),     TEST(every_bypass_is_open), TEST(every_bypass_is_refused),
        TEST(devx_context_is_refused), TEST(devx_qp_is_refused),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
