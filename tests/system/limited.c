/*
 * A device grants as many objects as it reports, and no more. Run this on a device with low limits.
 */
#include <errno.h>

#include "verbs/fixture/traffic.h"

static struct ibv_device_attr limits_of(struct ibv_context *context)
{
    struct ibv_device_attr limits;

    assert_int_equal(ibv_query_device(context, &limits), 0);
    return limits;
}

#define expect_refused(call, error)     \
    do {                                \
        assert_null(call);              \
        assert_int_equal(errno, error); \
    } while (0)

static void objects_run_out_at_the_reported_count(void)
{
    struct endpoint self = endpoint_open(default_options());
    struct ibv_device_attr limits = limits_of(self.context);
    struct ibv_qp_init_attr init = qp_init_attributes(&self);

    for (int i = 1; i < limits.max_pd; i++)
        pd_new(self.context);
    expect_refused(ibv_alloc_pd(self.context), ENOMEM);
    for (int i = 1; i < limits.max_mr; i++)
        region_new(self.pd, MEMORY_SHARED, KIB);
    expect_refused(ibv_reg_mr(self.pd, self.buffer.bytes, 1, 0), ENOMEM);
    for (int i = 1; i < limits.max_cq; i++)
        cq_new(&self, NULL);
    expect_refused(ibv_create_cq(self.context, 1, NULL, NULL, 0), ENOMEM);
    for (int i = 1; i < limits.max_qp; i++)
        endpoint_sibling(&self);
    expect_refused(ibv_create_qp(self.pd, &init), ENOMEM);
}

static void queues_end_at_the_reported_size(void)
{
    struct endpoint self = endpoint_open(default_options());
    struct ibv_device_attr limits = limits_of(self.context);
    struct ibv_qp_init_attr largest = qp_init_attributes(&self), init;

    own(ibv_create_cq(self.context, limits.max_cqe, NULL, NULL, 0), destroy_cq);
    expect_refused(ibv_create_cq(self.context, limits.max_cqe + 1, NULL, NULL, 0), EINVAL);

    largest.cap.max_send_wr = limits.max_qp_wr;
    largest.cap.max_recv_sge = limits.max_sge;
    endpoint_create_qp(&self, largest);
    init = largest;
    init.cap.max_send_wr++;
    expect_refused(ibv_create_qp(self.pd, &init), EINVAL);
    init = largest;
    init.cap.max_recv_sge++;
    expect_refused(ibv_create_qp(self.pd, &init), EINVAL);
}

static void path_cannot_exceed_the_ports_mtu(void)
{
    struct pair pair = pair_open_unconnected(default_options());
    struct address peer = endpoint_address(&pair.b);
    struct ibv_qp_attr attributes = connection_attributes(&pair.a, peer);

    endpoint_advance(&pair.a, peer, IBV_QPS_INIT);
    attributes.path_mtu = query_port(pair.a.context).active_mtu + 1;
    assert_int_equal(qp_modify(pair.a.qp, IBV_QPS_RTR, attributes, required_mask(IBV_QPS_RTR)),
                     EINVAL);
    attributes.path_mtu--;
    assert_int_equal(qp_modify(pair.a.qp, IBV_QPS_RTR, attributes, required_mask(IBV_QPS_RTR)), 0);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(objects_run_out_at_the_reported_count),
        TEST(queues_end_at_the_reported_size),
        TEST(path_cannot_exceed_the_ports_mtu),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
