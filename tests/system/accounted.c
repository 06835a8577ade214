/* Checks an account's quotas and markings from inside a tenant. policy-lib.sh sets them first. */
#include <errno.h>

#include "verbs/fixture/datagram.h"

#define QUOTA 12
#define QUOTA_BYTES (4 * MIB)
#define FORCED_DSCP 10
#define ALLOWED_SL 2

/*
 * Creates objects until the quota refuses one, and checks that freeing an object makes room again.
 * The gate's own objects may count against the quota too.
 */
#define expect_quota(make, destroy)                        \
    do {                                                   \
        void *last = NULL, *made;                          \
        int count = 0;                                     \
        for (; count <= QUOTA && (made = (make)); count++) \
            last = own(made, destroy);                     \
        assert_int_equal(errno, ENOMEM);                   \
        assert_in_range(count, QUOTA - 2, QUOTA - 1);      \
        release(last);                                     \
        own(make, destroy);                                \
    } while (0)

static int dealloc_pd(void *pd)
{
    return ibv_dealloc_pd(pd);
}

static int dereg_mr(void *mr)
{
    return ibv_dereg_mr(mr);
}

static int close_device(void *context)
{
    return ibv_close_device(context);
}

static void quota_is_reported_as_the_limit(void)
{
    struct ibv_context *context = device_open();
    struct ibv_device_attr_ex extended;
    struct ibv_device_attr plain;

    assert_int_equal(ibv_query_device(context, &plain), 0);
    assert_int_equal(ibv_query_device_ex(context, NULL, &extended), 0);
    assert_true(plain.max_pd == QUOTA && plain.max_qp == QUOTA && plain.max_cq == QUOTA &&
                plain.max_mr == QUOTA);
    assert_int_equal(plain.max_mr_size, QUOTA_BYTES);
    assert_int_equal(extended.orig_attr.max_qp, QUOTA);
}

static void quota_ends_each_kind_of_object(void)
{
    struct endpoint self = endpoint_open(default_options());
    struct ibv_qp_init_attr init = qp_init_attributes(&self);

    expect_quota(ibv_alloc_pd(self.context), dealloc_pd);
    expect_quota(ibv_create_cq(self.context, 1, NULL, NULL, 0), destroy_cq);
    expect_quota(ibv_create_qp(self.pd, &init), destroy_qp);
    expect_quota(ibv_reg_mr(self.pd, self.buffer.bytes, 1, 0), dereg_mr);
    /* Quotas apply to the whole account, so a new context gets no further PD. */
    assert_null(ibv_alloc_pd(device_open()));
}

/* A parent domain is no PD of the device, though the same verb frees both. */
static void quota_ignores_parent_domains(void)
{
    struct ibv_context *context = device_open();
    struct ibv_parent_domain_init_attr init = {.pd = pd_new(context)};

    expect_quota(ibv_alloc_pd(context), dealloc_pd);
    release(own_if_supported(ibv_alloc_parent_domain(context, &init), dealloc_pd));
    assert_null(ibv_alloc_pd(context));
}

static void quota_ends_contexts(void)
{
    struct ibv_device *device = device_open()->device;

    expect_quota(ibv_open_device(device), close_device);
}

static void quota_ends_registered_bytes(void)
{
    struct ibv_pd *pd = pd_new(device_open());
    uint8_t *bytes = memory_new(MEMORY_SHARED, QUOTA_BYTES);
    struct region most = region_register(pd, bytes, QUOTA_BYTES - KIB, 0);

    assert_null(ibv_reg_mr(pd, bytes, KIB + 1, 0));
    assert_int_equal(errno, ENOMEM);
    release(most.mr);
    region_register(pd, bytes, QUOTA_BYTES, 0);
}

static void marking_is_put_on_a_qp_or_refused(void)
{
    struct pair pair = pair_open_unconnected(default_options());
    struct address peer = endpoint_address(&pair.b);
    struct ibv_qp_attr attributes = connection_attributes(&pair.a, peer);

    endpoint_advance(&pair.a, peer, IBV_QPS_INIT);
    attributes.ah_attr.grh.traffic_class = 56 << 2;
    attributes.ah_attr.sl = ALLOWED_SL + 1;
    assert_int_equal(qp_modify(pair.a.qp, IBV_QPS_RTR, attributes, required_mask(IBV_QPS_RTR)),
                     EPERM);
    attributes.ah_attr.sl = ALLOWED_SL;
    assert_int_equal(qp_modify(pair.a.qp, IBV_QPS_RTR, attributes, required_mask(IBV_QPS_RTR)), 0);
    assert_int_equal(ibv_query_qp(pair.a.qp, &attributes, IBV_QP_AV, &(struct ibv_qp_init_attr){0}),
                     0);
    assert_int_equal(attributes.ah_attr.grh.traffic_class, FORCED_DSCP << 2);
}

static void marking_is_put_on_a_datagram_or_refused(void)
{
    struct pair pair = pair_open(datagram_options());
    struct ibv_ah_attr path = path_to(gid_at(&pair.b, device_gid_index()), device_gid_index());

    path.sl = ALLOWED_SL + 1;
    assert_null(ibv_create_ah(pair.a.pd, &path));
    assert_int_equal(errno, EPERM);
    path.sl = ALLOWED_SL;
    post_receive(&pair.b, 0, datagram_slot(&pair.b, 0));
    send_to(&pair.a, 1, DATAGRAM_SIZE, destination_by(&pair.a, path, pair.b.qp->qp_num));
    expect_datagram(&pair.b, 0, 1);
    /* The second byte of the IPv4 header. */
    assert_int_equal(datagram_slot(&pair.b, 0).bytes[GRH_SIZE / 2 + 1] >> 2, FORCED_DSCP);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(quota_is_reported_as_the_limit),
        TEST(quota_ends_each_kind_of_object),
        TEST(quota_ignores_parent_domains),
        TEST(quota_ends_contexts),
        TEST(quota_ends_registered_bytes),
        TEST(marking_is_put_on_a_qp_or_refused),
        TEST(marking_is_put_on_a_datagram_or_refused),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
