/* WAIT and ENABLE on a software device, as the gate relies on them. */
#include "abi/transport.h"
#include "verbs/fixture/traffic.h"

static void post_signalled(const struct endpoint *endpoint, uint64_t id, struct ibv_send_wr wr)
{
    wr.wr_id = id;
    wr.send_flags = IBV_SEND_SIGNALED;
    post_list(endpoint, &wr);
}

static void zero_waits_complete_and_disturb_no_traffic(void)
{
    struct pair pair = pair_open(default_options());

    /* Wrapping the ring several times shows that the completions free its slots. */
    for (uint64_t id = 0; id < 4 * pair.a.capacity.max_send_wr; id++) {
        post_signalled(&pair.a, id, wr_zero_wait());
        expect_success(&pair.a, id);
    }
    expect_working(&pair);
}

static void wait_holds_up_its_qp_until_the_count_is_reached(void)
{
    struct pair pair = pair_open_unconnected(default_options());
    struct pair other = pair;

    other.a.cq = cq_new(&pair.a, NULL);
    other = pair_sibling(&other);
    pair_connect(&pair);

    post_signalled(&pair.a, 1, wr_wait(other.a.cq, 2));
    post(&pair.a, 2, IBV_WR_RDMA_WRITE, NO_SPAN, NO_SPAN);
    for (uint64_t id = 0; id < 2; id++) {
        expect_no_completion(pair.a.cq);
        post_signalled(&other.a, id, wr_zero_wait());
        expect_success(&other.a, id);
    }
    expect_success(&pair.a, 1);
    expect_success(&pair.a, 2);
}

static void wait_for_a_cq_that_is_destroyed_fails(void)
{
    struct pair pair = pair_open(default_options());
    struct ibv_cq *cq = cq_new(&pair.a, NULL);

    post_signalled(&pair.a, 1, wr_wait(cq, 1));
    expect_no_completion(pair.a.cq);
    release(cq);
    expect_completion(&pair.a, 1, IBV_WC_LOC_QP_OP_ERR);
}

static void waiting_qp_is_flushed_when_it_fails(void)
{
    struct pair pair = pair_open(default_options());

    post_signalled(&pair.a, 1, wr_wait(pair.a.cq, 100));
    qp_force(pair.a.qp, IBV_QPS_ERR);
    expect_completion(&pair.a, 1, IBV_WC_WR_FLUSH_ERR);
}

static void enable_of_a_qp_that_is_not_managed_fails(void)
{
    struct pair pair = pair_open(default_options());

    post_signalled(&pair.a, 1, wr_enable(pair.a.qp, 1));
    expect_completion(&pair.a, 1, IBV_WC_LOC_QP_OP_ERR);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(zero_waits_complete_and_disturb_no_traffic),
        TEST(wait_holds_up_its_qp_until_the_count_is_reached),
        TEST(wait_for_a_cq_that_is_destroyed_fails),
        TEST(waiting_qp_is_flushed_when_it_fails),
        TEST(enable_of_a_qp_that_is_not_managed_fails),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
