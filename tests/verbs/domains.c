/* Thread domains, parent domains and memory that reads as zeros. */
#include <errno.h>

#include "fixture/datagram.h"

#define PIECE_SIZE 100

static int free_td(void *td)
{
    return ibv_dealloc_td(td);
}

static int free_pd(void *pd)
{
    return ibv_dealloc_pd(pd);
}

static struct ibv_td *td_new(struct ibv_context *context)
{
    return own(ibv_alloc_td(context, &(struct ibv_td_init_attr){0}), free_td);
}

static struct ibv_pd *parent_new(struct ibv_pd *pd, struct ibv_td *td)
{
    struct ibv_parent_domain_init_attr init = {.pd = pd, .td = td};

    return own(ibv_alloc_parent_domain(pd->context, &init), free_pd);
}

static void parent_domain_and_its_pd_share_their_keys(void)
{
    struct pair pair = pair_open_unconnected(default_options());

    pair.a.pd = parent_new(pair.a.pd, td_new(pair.a.context));
    endpoint_create_qp(&pair.a, qp_init_attributes(&pair.a));
    assert_ptr_equal(pair.a.qp->pd, pair.a.pd);
    pair_connect(&pair);
    expect_working(&pair);

    struct pair reversed = pair_reversed(&pair);
    expect_usable(&reversed, region_new(parent_new(pair.b.pd, NULL), MEMORY_ALIGNED, page_size()));
}

static void expect_held_by(struct ibv_pd *parent, void *object)
{
    assert_int_equal(ibv_dealloc_pd(parent), EBUSY);
    release(object);
}

static void domains_outlive_their_objects(void)
{
    struct endpoint endpoint = endpoint_open(default_options());
    struct ibv_pd *pd = pd_new(endpoint.context);
    struct ibv_td *td = td_new(endpoint.context);
    struct ibv_pd *parent = parent_new(pd, td);
    struct ibv_qp_init_attr qp = qp_init_attributes(&endpoint);
    struct ibv_srq_init_attr srq = {.attr = {.max_wr = 1, .max_sge = 1}};
    struct ibv_cq_init_attr_ex cq = {
        .cqe = 1, .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD, .parent_domain = parent};
    struct ibv_ah_attr path = path_to(gid_at(&endpoint, device_gid_index()), device_gid_index());

    assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
    assert_int_equal(ibv_dealloc_td(td), EBUSY);
    expect_held_by(parent, own(ibv_create_qp(parent, &qp), destroy_qp));
    expect_held_by(parent, own(ibv_create_srq(parent, &srq), destroy_srq));
    expect_held_by(parent, own(ibv_create_cq_ex(endpoint.context, &cq), destroy_cq));
    expect_held_by(parent, own(ibv_create_ah(parent, &path), destroy_address_handle));
    expect_held_by(parent, own(ibv_alloc_mw(parent, IBV_MW_TYPE_1), destroy_window));
    expect_held_by(parent, region_new(parent, MEMORY_ALIGNED, page_size()).mr);

    struct region of_pd = region_new(pd, MEMORY_ALIGNED, page_size());
    release(parent);
    release(td);
    expect_held_by(pd, of_pd.mr);
}

static void bad_domains_are_refused(void)
{
    struct ibv_context *context = device_open(), *other = device_open();
    struct ibv_pd *pd = pd_new(context);
    struct ibv_parent_domain_init_attr bad[] = {
        {.pd = NULL},
        {.pd = pd_new(other)},
        {.pd = pd, .td = td_new(other)},
        {.pd = pd, .comp_mask = 1 << 20},
    };

    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        assert_null(ibv_alloc_parent_domain(context, &bad[i]));
        assert_int_equal(errno, EINVAL);
    }
    assert_null(ibv_alloc_td(context, &(struct ibv_td_init_attr){.comp_mask = 1}));
    assert_int_equal(errno, EINVAL);
}

/* A span of a null region, at the address of memory that the device must leave alone. */
static struct span null_span(struct ibv_pd *pd, struct span over)
{
    over.sge.lkey = region_adopt(ibv_alloc_null_mr(pd), 0).lkey;
    over.rkey = over.sge.lkey;
    return over;
}

static void null_region_reads_as_zeros(void)
{
    struct pair pair = pair_open(default_options());
    struct span from = null_span(pair.a.pd, span_all(pair.a.buffer));
    const size_t sizes[] = {1, PIECE_SIZE, pair.b.buffer.size};

    span_fill(span_all(pair.b.buffer), 1);
    transfer(&pair, IBV_WR_RDMA_READ, from, span_all(pair.b.buffer));
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        from.sge.length = sizes[i];
        transfer(&pair, IBV_WR_RDMA_WRITE, from, span_of(pair.b.buffer, 0, sizes[i]));
        expect_bytes(pair.b.buffer.bytes, sizes[i], 0);
    }
    expect_untouched(pair.a.buffer);
}

static void null_region_discards_its_part_of_a_receive(void)
{
    struct pair pair = pair_open(default_options());
    const size_t size = pair.a.buffer.size, last = size - PIECE_SIZE;
    struct span tail = span_of(pair.b.buffer, last, PIECE_SIZE);
    struct ibv_sge sges[] = {null_span(pair.b.pd, span_of(pair.b.buffer, 0, last)).sge, tail.sge};

    span_fill(span_of(pair.a.buffer, 0, last), 1);
    span_fill(span_of(pair.a.buffer, last, PIECE_SIZE), 2);
    post_receive_sges(&pair.b, 1, sges, ARRAY_SIZE(sges));
    post(&pair.a, 2, IBV_WR_SEND, span_all(pair.a.buffer), NO_SPAN);
    expect_success(&pair.a, 2);
    expect_received(&pair.b, 1, IBV_WR_SEND, size);
    expect_span(tail, 2);
    expect_untouched_around(pair.b.buffer, tail);
}

static void null_region_discards_a_datagram_header(void)
{
    struct endpoint sender = endpoint_open(datagram_options());
    struct endpoint receiver = endpoint_open(datagram_options());
    struct span payload = span_of(receiver.buffer, GRH_SIZE, DATAGRAM_SIZE);
    struct ibv_sge sges[] = {null_span(receiver.pd, span_of(receiver.buffer, 0, GRH_SIZE)).sge,
                             payload.sge};

    endpoint_advance(&sender, endpoint_address(&receiver), IBV_QPS_RTS);
    endpoint_advance(&receiver, endpoint_address(&sender), IBV_QPS_RTS);
    post_receive_sges(&receiver, 0, sges, ARRAY_SIZE(sges));
    send_to(&sender, 7, DATAGRAM_SIZE, destination_of(&sender, &receiver));
    expect_datagram(&receiver, 0, 7);
    expect_untouched_around(receiver.buffer, payload);
}

static void null_region_is_local_and_fixed(void)
{
    struct pair pair = pair_open(default_options());
    struct ibv_mr *mr = region_adopt(ibv_alloc_null_mr(pair.b.pd), 0).mr;

    assert_int_equal(mr->length, SIZE_MAX);
    assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
                                  FULL_ACCESS | IBV_ACCESS_ON_DEMAND),
                     IBV_REREG_MR_ERR_INPUT);
    post(&pair.a, 1, IBV_WR_RDMA_READ, span_of(pair.a.buffer, 0, PIECE_SIZE),
         null_span(pair.b.pd, span_of(pair.b.buffer, 0, PIECE_SIZE)));
    expect_completion(&pair.a, 1, IBV_WC_REM_ACCESS_ERR);
}

static void read_that_ucx_uses_as_a_fence_gives_zeros(void)
{
    struct pair pair = pair_open(default_options());
    struct span to = span_of(pair.a.buffer, 0, 8), fence = {.rkey = 0xff};

    post(&pair.a, 1, IBV_WR_RDMA_READ, to, fence);
    expect_success(&pair.a, 1);
    expect_bytes(to.bytes, 8, 0);
    fence.sge.addr = pair.b.buffer.iova;
    post(&pair.a, 2, IBV_WR_RDMA_READ, to, fence);
    expect_completion(&pair.a, 2, IBV_WC_REM_ACCESS_ERR);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(parent_domain_and_its_pd_share_their_keys),
        TEST(domains_outlive_their_objects),
        TEST(bad_domains_are_refused),
        TEST(null_region_reads_as_zeros),
        TEST(null_region_discards_its_part_of_a_receive),
        TEST(null_region_discards_a_datagram_header),
        TEST(null_region_is_local_and_fixed),
        TEST(read_that_ucx_uses_as_a_fence_gives_zeros),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
