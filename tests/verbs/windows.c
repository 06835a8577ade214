/* Memory windows, invalidation and re-registration. The memory belongs to the endpoint `b`. */
#include <errno.h>

#include "fixture/traffic.h"

#define REGION_SIZE (64 * KIB)
#define START (5 * KIB)
#define SIZE (20 * KIB)
#define READ_WRITE (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

struct setup {
    struct pair pair;
    struct region region; /* The region itself allows no remote access. */
    struct ibv_mw *window;
    struct ibv_mw_bind_info range;
    struct span view; /* The window's range, which has the window's rkey after a bind. */
};

static struct setup setup_open(enum ibv_mw_type type)
{
    struct setup setup = {.pair = pair_open(default_options())};
    const struct endpoint *owner = &setup.pair.b;

    setup.region = region_register(owner->pd, memory_new(owner->options.memory, REGION_SIZE),
                                   REGION_SIZE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
    setup.window = own(ibv_alloc_mw(owner->pd, type), destroy_window);
    setup.range =
        (struct ibv_mw_bind_info){setup.region.mr, setup.region.iova + START, SIZE, READ_WRITE};
    setup.view = span_of(setup.region, START, SIZE);
    return setup;
}

static void bind_view(struct setup *setup, enum ibv_wc_status status)
{
    setup->view.rkey = bind_window(&setup->pair.b, setup->window, 1, setup->range);
    setup->window->rkey = setup->view.rkey;
    expect_completion(&setup->pair.b, 1, status);
}

static void expect_accessible(const struct pair *pair, struct span view)
{
    struct span local = span_of(pair->a.buffer, 0, view.sge.length);

    expect_delivery(pair, IBV_WR_RDMA_READ, local, view);
    expect_delivery(pair, IBV_WR_RDMA_WRITE, local, view);
}

/* The error leaves the pair's QPs unusable. */
static void expect_access_error(const struct pair *pair, struct span view)
{
    post(&pair->a, 9, IBV_WR_RDMA_WRITE, span_of(pair->a.buffer, 0, view.sge.length), view);
    expect_completion(&pair->a, 9, IBV_WC_REM_ACCESS_ERR);
}

static struct setup setup_bound(enum ibv_mw_type type)
{
    struct setup setup = setup_open(type);

    bind_view(&setup, IBV_WC_SUCCESS);
    expect_accessible(&setup.pair, setup.view);
    return setup;
}

static void post_with_key(const struct endpoint *endpoint, enum ibv_wr_opcode opcode, uint32_t key)
{
    struct ibv_send_wr request = work_request(opcode, opcode, &NO_SPAN, NO_SPAN);

    request.invalidate_rkey = key;
    post_list(endpoint, &request);
}

static void window_shows_its_range_and_no_more(void)
{
    for (enum ibv_mw_type type = IBV_MW_TYPE_1; type <= IBV_MW_TYPE_2; type++) {
        struct setup setup = setup_bound(type);

        setup.view.sge.addr += type == IBV_MW_TYPE_1 ? 1 : -1;
        expect_access_error(&setup.pair, setup.view);
    }
}

static void window_may_be_zero_based(void)
{
    struct setup setup = setup_open(IBV_MW_TYPE_2);

    setup.range.mw_access_flags |= IBV_ACCESS_ZERO_BASED;
    bind_view(&setup, IBV_WC_SUCCESS);
    setup.view.sge.addr = 0;
    expect_accessible(&setup.pair, setup.view);
}

static void window_gives_only_its_own_rights(void)
{
    struct setup setup = setup_open(IBV_MW_TYPE_1);

    setup.range.mw_access_flags = IBV_ACCESS_REMOTE_READ;
    bind_view(&setup, IBV_WC_SUCCESS);
    expect_delivery(&setup.pair, IBV_WR_RDMA_READ, span_of(setup.pair.a.buffer, 0, SIZE),
                    setup.view);
    expect_access_error(&setup.pair, setup.view);
}

static void key_of_a_window_is_no_local_key(void)
{
    struct setup setup = setup_bound(IBV_MW_TYPE_1);

    setup.view.sge.lkey = setup.view.rkey;
    post(&setup.pair.b, 2, IBV_WR_RDMA_WRITE, setup.view, span_all(setup.pair.a.buffer));
    expect_completion(&setup.pair.b, 2, IBV_WC_LOC_PROT_ERR);
}

static void type_1_serves_every_qp_and_type_2_only_its_own(void)
{
    struct setup first = setup_bound(IBV_MW_TYPE_1), second = setup_bound(IBV_MW_TYPE_2);
    struct pair sibling = pair_sibling(&first.pair);

    expect_accessible(&sibling, first.view);
    sibling = pair_sibling(&second.pair);
    expect_access_error(&sibling, second.view);
}

static void binding_again_retires_the_old_key(void)
{
    struct setup setup = setup_bound(IBV_MW_TYPE_1);
    struct pair sibling = pair_sibling(&setup.pair);
    struct span old = setup.view;

    expect_accessible(&sibling, old);
    bind_view(&setup, IBV_WC_SUCCESS);
    expect_access_error(&sibling, old);
    expect_accessible(&setup.pair, setup.view);
    setup.range.length = 0;
    bind_view(&setup, IBV_WC_SUCCESS);
    expect_access_error(&setup.pair, setup.view);
}

static void local_invalidation_shuts_a_window_until_the_next_bind(void)
{
    struct setup setup = setup_bound(IBV_MW_TYPE_2);

    for (int round = 0; round < 2; round++) {
        if (round) {
            bind_view(&setup, IBV_WC_SUCCESS);
            expect_accessible(&setup.pair, setup.view);
        }
        post_with_key(&setup.pair.b, IBV_WR_LOCAL_INV, setup.view.rkey);
        assert_int_equal(expect_completion(&setup.pair.b, IBV_WR_LOCAL_INV, IBV_WC_SUCCESS).opcode,
                         IBV_WC_LOCAL_INV);
    }
    expect_access_error(&setup.pair, setup.view);
}

static void peer_invalidates_with_a_send(void)
{
    struct setup setup = setup_bound(IBV_MW_TYPE_2);

    post_receive(&setup.pair.b, 2, NO_SPAN);
    post_with_key(&setup.pair.a, IBV_WR_SEND_WITH_INV, setup.view.rkey);

    struct ibv_wc completion = expect_completion(&setup.pair.b, 2, IBV_WC_SUCCESS);
    assert_int_equal(completion.wc_flags, IBV_WC_WITH_INV);
    assert_int_equal(completion.invalidated_rkey, setup.view.rkey);
    expect_success(&setup.pair.a, IBV_WR_SEND_WITH_INV);
    expect_access_error(&setup.pair, setup.view);
}

static void only_type_2_can_be_invalidated(void)
{
    struct setup setup = setup_bound(IBV_MW_TYPE_1);
    struct pair local = pair_sibling(&setup.pair), remote = pair_sibling(&setup.pair);

    post_with_key(&local.b, IBV_WR_LOCAL_INV, setup.view.rkey);
    expect_completion(&local.b, IBV_WR_LOCAL_INV, IBV_WC_LOC_QP_OP_ERR);
    post_receive(&remote.b, 2, NO_SPAN);
    post_with_key(&remote.a, IBV_WR_SEND_WITH_INV, setup.pair.b.buffer.rkey);
    expect_completion(&remote.a, IBV_WR_SEND_WITH_INV, IBV_WC_REM_ACCESS_ERR);
    expect_completion(&remote.b, 2, IBV_WC_MW_BIND_ERR);
    expect_accessible(&setup.pair, setup.view);
    expect_working(&setup.pair);
}

static void binds_that_break_a_rule_fail(void)
{
    struct setup setup = setup_bound(IBV_MW_TYPE_2);

    bind_view(&setup, IBV_WC_MW_BIND_ERR); /* The window is bound already. */

    setup = setup_open(IBV_MW_TYPE_2);
    setup.range.length = REGION_SIZE;
    bind_view(&setup, IBV_WC_MW_BIND_ERR);

    const unsigned lacking[] = {FULL_ACCESS, IBV_ACCESS_MW_BIND};
    for (size_t i = 0; i < ARRAY_SIZE(lacking); i++) {
        setup = setup_open(IBV_MW_TYPE_2);
        setup.range.mr =
            region_register(setup.pair.b.pd, setup.region.bytes, REGION_SIZE, lacking[i]).mr;
        bind_view(&setup, IBV_WC_MW_BIND_ERR);
    }

    setup = setup_open(IBV_MW_TYPE_2);
    setup.window = own(ibv_alloc_mw(pd_new(setup.pair.b.context), IBV_MW_TYPE_2), destroy_window);
    bind_view(&setup, IBV_WC_MW_BIND_ERR);
    assert_int_equal(ibv_dealloc_pd(setup.window->pd), EBUSY);
}

static void region_is_busy_until_its_window_goes(void)
{
    struct setup setup = setup_bound(IBV_MW_TYPE_2);

    assert_int_equal(ibv_dereg_mr(setup.region.mr), EBUSY);
    assert_int_not_equal(
        ibv_rereg_mr(setup.region.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0), 0);
    expect_accessible(&setup.pair, setup.view);
    release(setup.window);
    expect_access_error(&setup.pair, setup.view);
    release(setup.region.mr);
}

static void closing_the_device_frees_a_bound_window(void)
{
    struct pair pair = pair_open(default_options());
    struct ibv_context *context = ibv_open_device(pair.a.context->device);
    struct endpoint owner = {.options = default_options(), .context = context};

    assert_non_null(context);
    owner.pd = ibv_alloc_pd(context);
    owner.cq = ibv_create_cq(context, 1, NULL, NULL, 0);

    struct ibv_qp_init_attr attributes = qp_init_attributes(&owner);
    struct ibv_mr *mr =
        ibv_reg_mr(owner.pd, memory_new(MEMORY_SHARED, SIZE), SIZE, IBV_ACCESS_MW_BIND);
    owner.qp = ibv_create_qp(owner.pd, &attributes);
    endpoint_advance(&owner, endpoint_address(&owner), IBV_QPS_RTS);
    bind_window(&owner, ibv_alloc_mw(owner.pd, IBV_MW_TYPE_1), 1,
                (struct ibv_mw_bind_info){mr, (uintptr_t)mr->addr, SIZE, IBV_ACCESS_REMOTE_READ});
    expect_success(&owner, 1);
    assert_int_equal(ibv_close_device(context), 0);
    expect_working(&pair);
}

static void reregistration_changes_rights(void)
{
    struct setup setup = setup_open(IBV_MW_TYPE_1);
    struct ibv_mr *mr = setup.region.mr;

    assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, FULL_ACCESS), 0);
    expect_accessible(&setup.pair, setup.view);
    assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0), 0);
    expect_access_error(&setup.pair, setup.view);
}

static void reregistration_changes_the_pd(void)
{
    struct pair pair = pair_open(default_options());
    struct ibv_pd *pd = pd_new(pair.b.context);
    struct region region = region_new(pd, MEMORY_ALIGNED, SIZE);

    assert_int_equal(ibv_rereg_mr(region.mr, IBV_REREG_MR_CHANGE_PD, pair.b.pd, NULL, 0, 0), 0);
    release(pd);
    expect_accessible(&pair, span_all(region));
}

static void reregistration_moves_a_region_and_keeps_the_old_bytes(void)
{
    struct pair pair = pair_open(default_options());
    uint8_t *bytes = memory_new(pair.b.options.memory, REGION_SIZE);
    struct region region = region_register(pair.b.pd, bytes, SIZE, FULL_ACCESS);
    struct span old = span_all(region);

    expect_accessible(&pair, old);
    pattern_fill(bytes, REGION_SIZE, 1);
    region.bytes += START;
    region.iova += START;
    region.size = 2 * SIZE;
    assert_int_equal(ibv_rereg_mr(region.mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, region.bytes,
                                  region.size, 0),
                     0);
    expect_pattern(bytes, REGION_SIZE, 1);
    expect_accessible(&pair, span_all(region));
    expect_access_error(&pair, old);
    expect_pattern(bytes, START, 1);
}

static void refused_reregistration_leaves_the_region_as_it_was(void)
{
    struct pair pair = pair_open(default_options());
    struct ibv_mr *mr = pair.b.buffer.mr;

    assert_int_equal(
        ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, IBV_ACCESS_REMOTE_WRITE),
        IBV_REREG_MR_ERR_INPUT);
    assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, (void *)8, SIZE, 0),
                     IBV_REREG_MR_ERR_INPUT);
    expect_working(&pair);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(window_gives_only_its_own_rights),
        TEST(key_of_a_window_is_no_local_key),
        TEST(type_1_serves_every_qp_and_type_2_only_its_own),
        TEST(binding_again_retires_the_old_key),
        TEST(local_invalidation_shuts_a_window_until_the_next_bind),
        TEST(peer_invalidates_with_a_send),
        TEST(only_type_2_can_be_invalidated),
        TEST(binds_that_break_a_rule_fail),
        TEST(region_is_busy_until_its_window_goes),
        TEST(closing_the_device_frees_a_bound_window),
        TEST(reregistration_changes_rights),
        TEST(reregistration_changes_the_pd),
        TEST(refused_reregistration_leaves_the_region_as_it_was),
    };
    const struct test over_memory[] = {
        TEST(window_shows_its_range_and_no_more),
        TEST(window_may_be_zero_based),
        TEST(reregistration_moves_a_region_and_keeps_the_old_bytes),
    };

    harness_init(argc, argv);

    bool passed = harness_run(tests, ARRAY_SIZE(tests), NULL);
    return !(run_over_memory_kinds(over_memory, ARRAY_SIZE(over_memory)) && passed);
}
