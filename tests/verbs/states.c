/* The QP state machine. */
#include <errno.h>

#include "fixture/traffic.h"

static const enum ibv_qp_state states[] = {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS,
                                           IBV_QPS_ERR};

/* Moves pair->a from any state to `state`. */
static void enter(const struct pair *pair, enum ibv_qp_state state)
{
    qp_force(pair->a.qp, IBV_QPS_RESET);
    endpoint_advance(&pair->a, endpoint_address(&pair->b),
                     state == IBV_QPS_ERR ? IBV_QPS_RTS : state);
    if (state == IBV_QPS_ERR)
        qp_force(pair->a.qp, IBV_QPS_ERR);
    assert_int_equal(qp_state(pair->a.qp), state);
}

static struct ibv_qp_attr valid_attributes(const struct pair *pair)
{
    return connection_attributes(&pair->a, endpoint_address(&pair->b));
}

static void expect_refused(const struct pair *pair, enum ibv_qp_state to,
                           struct ibv_qp_attr attributes, int mask)
{
    enum ibv_qp_state from = qp_state(pair->a.qp);
    int result = qp_modify(pair->a.qp, to, attributes, mask);

    if (result != EINVAL)
        fail_msg("state %d to %d with mask %#x gave %d, not EINVAL", from, to, mask, result);
    assert_int_equal(qp_state(pair->a.qp), from);
}

static void qp_starts_in_reset_and_tracks_its_state(void)
{
    struct pair pair = pair_open_unconnected(default_options());

    assert_int_equal(qp_state(pair.a.qp), IBV_QPS_RESET);
    for (enum ibv_qp_state next = IBV_QPS_INIT; next <= IBV_QPS_RTS; next++) {
        endpoint_advance(&pair.a, endpoint_address(&pair.b), next);
        assert_int_equal(pair.a.qp->state, next);
        assert_int_equal(qp_state(pair.a.qp), next);
    }
}

static void every_state_leads_to_reset_and_all_others_to_error(void)
{
    struct pair pair = pair_open_unconnected(default_options());

    for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
        enter(&pair, states[i]);
        qp_force(pair.a.qp, IBV_QPS_RESET);
        assert_int_equal(qp_state(pair.a.qp), IBV_QPS_RESET);
        if (states[i] == IBV_QPS_RESET)
            continue;
        enter(&pair, states[i]);
        qp_force(pair.a.qp, IBV_QPS_ERR);
        assert_int_equal(qp_state(pair.a.qp), IBV_QPS_ERR);
    }
}

static void illegal_transitions_are_refused(void)
{
    const enum ibv_qp_state illegal[][2] = {
        {IBV_QPS_RESET, IBV_QPS_RTR}, {IBV_QPS_RESET, IBV_QPS_RTS}, {IBV_QPS_INIT, IBV_QPS_RTS},
        {IBV_QPS_INIT, IBV_QPS_SQD},  {IBV_QPS_RTR, IBV_QPS_INIT},  {IBV_QPS_RTR, IBV_QPS_RTR},
        {IBV_QPS_RTS, IBV_QPS_INIT},  {IBV_QPS_RTS, IBV_QPS_RTR},   {IBV_QPS_RTS, IBV_QPS_SQE},
        {IBV_QPS_ERR, IBV_QPS_INIT},  {IBV_QPS_ERR, IBV_QPS_RTR},   {IBV_QPS_ERR, IBV_QPS_RTS},
    };
    struct pair pair = pair_open_unconnected(default_options());

    for (size_t i = 0; i < ARRAY_SIZE(illegal); i++) {
        enter(&pair, illegal[i][0]);
        expect_refused(&pair, illegal[i][1], valid_attributes(&pair), required_mask(illegal[i][1]));
    }
}

static void each_required_attribute_is_required(void)
{
    struct pair pair = pair_open_unconnected(default_options());

    for (enum ibv_qp_state next = IBV_QPS_INIT; next <= IBV_QPS_RTS; next++) {
        const int mask = required_mask(next);

        enter(&pair, next - 1);
        for (int bit = IBV_QP_STATE << 1; bit <= mask; bit <<= 1) {
            if (mask & bit)
                expect_refused(&pair, next, valid_attributes(&pair), mask & ~bit);
        }
    }
}

static void attribute_of_another_transition_is_refused(void)
{
    struct pair pair = pair_open_unconnected(default_options());
    struct ibv_qp_attr attributes = valid_attributes(&pair);

    expect_refused(&pair, IBV_QPS_INIT, attributes, required_mask(IBV_QPS_INIT) | IBV_QP_SQ_PSN);
    expect_refused(&pair, IBV_QPS_INIT, attributes, required_mask(IBV_QPS_INIT) | IBV_QP_QKEY);
    enter(&pair, IBV_QPS_RTS);
    expect_refused(&pair, IBV_QPS_RTS, attributes, IBV_QP_STATE | IBV_QP_DEST_QPN);
}

static void attribute_out_of_range_is_refused(void)
{
    struct pair pair = pair_open_unconnected(default_options());
    struct ibv_qp_attr bad_port = valid_attributes(&pair);
    struct ibv_qp_attr bad_mtu = bad_port;
    struct ibv_qp_attr bad_read_limit = bad_port;
    struct ibv_qp_attr bad_timeout = bad_port;

    bad_port.port_num = UINT8_MAX;
    bad_mtu.path_mtu = IBV_MTU_4096 + 1;
    bad_read_limit.max_rd_atomic = UINT8_MAX;
    bad_timeout.timeout = 32;
    expect_refused(&pair, IBV_QPS_INIT, bad_port, required_mask(IBV_QPS_INIT));
    enter(&pair, IBV_QPS_INIT);
    expect_refused(&pair, IBV_QPS_RTR, bad_mtu, required_mask(IBV_QPS_RTR));
    enter(&pair, IBV_QPS_RTR);
    expect_refused(&pair, IBV_QPS_RTS, bad_read_limit, required_mask(IBV_QPS_RTS));
    expect_refused(&pair, IBV_QPS_RTS, bad_timeout, required_mask(IBV_QPS_RTS));
}

static void access_flags_can_change_in_init_and_in_rts(void)
{
    const struct ibv_qp_attr none = {0};
    const struct ibv_qp_attr full = {.qp_access_flags = FULL_ACCESS};
    struct pair pair = pair_open_unconnected(default_options());

    endpoint_advance(&pair.b, endpoint_address(&pair.a), IBV_QPS_INIT);
    assert_int_equal(qp_modify(pair.b.qp, IBV_QPS_INIT, none, IBV_QP_STATE | IBV_QP_ACCESS_FLAGS),
                     0);
    pair_connect(&pair);
    /* Without IBV_QP_STATE, the state given is ignored. */
    assert_int_equal(qp_modify(pair.b.qp, IBV_QPS_RESET, full, IBV_QP_ACCESS_FLAGS), 0);
    expect_working(&pair);
}

static void send_is_refused_before_rts(void)
{
    struct pair pair = pair_open_unconnected(default_options());
    struct ibv_send_wr request = work_request(1, IBV_WR_SEND, &NO_SPAN, NO_SPAN);

    for (enum ibv_qp_state state = IBV_QPS_RESET; state < IBV_QPS_RTS; state++) {
        struct ibv_send_wr *refused = NULL;

        enter(&pair, state);
        assert_int_equal(ibv_post_send(pair.a.qp, &request, &refused), EINVAL);
        if (!skip_check_on_soft_roce("does not set bad_wr when the state is wrong"))
            assert_ptr_equal(refused, &request);
    }
}

static void receive_is_refused_in_reset(void)
{
    struct endpoint self = endpoint_open(default_options());
    struct ibv_recv_wr request = {0};
    struct ibv_recv_wr *refused = NULL;

    assert_int_equal(ibv_post_recv(self.qp, &request, &refused), EINVAL);
    if (!skip_check_on_soft_roce("does not set bad_wr when the state is wrong"))
        assert_ptr_equal(refused, &request);
}

static void receive_posted_in_init_is_served_in_rtr(void)
{
    struct pair pair = pair_open_unconnected(default_options());

    endpoint_advance(&pair.b, endpoint_address(&pair.a), IBV_QPS_INIT);
    post_receive(&pair.b, 1, span_all(pair.b.buffer));
    endpoint_advance(&pair.b, endpoint_address(&pair.a), IBV_QPS_RTR);
    enter(&pair, IBV_QPS_RTS);
    span_fill(span_all(pair.a.buffer), 1);
    post(&pair.a, 1, IBV_WR_SEND, span_all(pair.a.buffer), NO_SPAN);
    expect_success(&pair.a, 1);
    expect_received(&pair.b, 1, IBV_WR_SEND, pair.a.buffer.size);
    expect_span(span_all(pair.b.buffer), 1);
    expect_working(&pair);
}

static void reconnect(struct pair *pair, uint32_t first_psn)
{
    qp_force(pair->a.qp, IBV_QPS_RESET);
    qp_force(pair->b.qp, IBV_QPS_RESET);
    pair->a.options.first_psn = first_psn;
    pair->b.options.first_psn = first_psn + 1000;
    pair_connect(pair);
}

static void qp_can_be_reset_and_reused_with_other_psns(void)
{
    struct pair pair = pair_open(default_options());
    struct pair reversed = pair_reversed(&pair);

    for (uint32_t round = 0; round < 3; round++) {
        expect_working(&pair);
        expect_working(&reversed);
        reconnect(&pair, round * 0x345678);
    }
}

static void qp_can_be_reused_after_an_error(void)
{
    struct pair pair = pair_open(default_options());
    struct span unknown = span_all(pair.b.buffer);

    unknown.rkey ^= 1;
    post(&pair.a, 1, IBV_WR_RDMA_READ, span_of(pair.a.buffer, 0, 1), unknown);
    expect_completion(&pair.a, 1, IBV_WC_REM_ACCESS_ERR);
    reconnect(&pair, 1);
    expect_working(&pair);
}

static void qp_can_be_reused_with_another_peer(void)
{
    struct pair pair = pair_open(default_options());
    struct region first_buffer = pair.b.buffer;

    expect_working(&pair);
    qp_force(pair.a.qp, IBV_QPS_RESET);
    pair.b = endpoint_open_at(SIDE_FAR, default_options());
    pair_connect(&pair);
    expect_working(&pair);
    expect_untouched(first_buffer);
}

static void reset_discards_posted_work_without_completions(void)
{
    struct pair pair = pair_open(default_options());
    struct pair reversed = pair_reversed(&pair);

    post_receive(&pair.a, 1, span_of(pair.a.buffer, 0, 1));
    post(&pair.a, 2, IBV_WR_SEND, NO_SPAN, NO_SPAN);
    expect_no_completion(pair.a.cq);
    reconnect(&pair, 1);
    expect_no_completion(pair.a.cq);
    expect_working(&pair);
    expect_working(&reversed);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(qp_starts_in_reset_and_tracks_its_state),
        TEST(every_state_leads_to_reset_and_all_others_to_error),
        TEST(illegal_transitions_are_refused),
        TEST(each_required_attribute_is_required),
        TEST(attribute_of_another_transition_is_refused),
        TEST(attribute_out_of_range_is_refused),
        TEST(access_flags_can_change_in_init_and_in_rts),
        TEST(send_is_refused_before_rts),
        TEST(receive_is_refused_in_reset),
        TEST(receive_posted_in_init_is_served_in_rtr),
        TEST(qp_can_be_reset_and_reused_with_other_psns),
        TEST(qp_can_be_reused_after_an_error),
        TEST(qp_can_be_reused_with_another_peer),
        TEST(reset_discards_posted_work_without_completions),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
