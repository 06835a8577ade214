/* Shared receive queues. */
#include <errno.h>

#include "fixture/traffic.h"

#define DEPTH 8
#define SLOT_SIZE (100 * KIB)

/* Two connections whose `b` ends share a receive queue and a CQ. */
struct setup {
    struct ibv_srq *srq;
    struct pair pairs[2];
};

static struct ibv_srq *srq_new(struct ibv_pd *pd)
{
    struct ibv_srq_init_attr_ex attributes = {
        .attr = {.max_wr = DEPTH, .max_sge = 2},
        .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
        .srq_type = IBV_SRQT_BASIC,
        .pd = pd,
    };

    return own(ibv_create_srq_ex(pd->context, &attributes), destroy_srq);
}

static struct pair connect_to(struct pair pair, struct ibv_srq *srq)
{
    struct ibv_qp_init_attr attributes = qp_init_attributes(&pair.b);

    attributes.srq = srq;
    pair.a = endpoint_sibling(&pair.a);
    endpoint_create_qp(&pair.b, attributes);
    pair_connect(&pair);
    return pair;
}

static struct setup setup_open(struct options options)
{
    options.buffer_size = DEPTH * SLOT_SIZE;

    struct pair pair = pair_open_unconnected(options);
    struct setup setup = {.srq = srq_new(pair.b.pd)};
    for (size_t i = 0; i < ARRAY_SIZE(setup.pairs); i++)
        setup.pairs[i] = connect_to(pair, setup.srq);
    return setup;
}

static struct span slot(const struct endpoint *endpoint, size_t index)
{
    return span_of(endpoint->buffer, index % DEPTH * SLOT_SIZE, SLOT_SIZE);
}

static int post_shared(struct ibv_srq *srq, uint64_t id, struct span room)
{
    struct ibv_recv_wr request = {.wr_id = id, .sg_list = &room.sge, .num_sge = 1}, *refused;

    return ibv_post_srq_recv(srq, &request, &refused);
}

static void fill(const struct setup *setup, uint64_t first, size_t count)
{
    for (uint64_t id = first; id < first + count; id++)
        assert_int_equal(post_shared(setup->srq, id, slot(&setup->pairs[0].b, id)), 0);
}

static void send_into(const struct pair *pair, uint64_t id)
{
    post(&pair->a, id, IBV_WR_SEND, span_of(pair->a.buffer, 0, 8), NO_SPAN);
    expect_success(&pair->a, id);
    assert_int_equal(expect_completion(&pair->b, id, IBV_WC_SUCCESS).qp_num, pair->b.qp->qp_num);
}

static void interleaved_messages_each_get_a_receive_of_their_own(void)
{
    struct setup setup = setup_open(default_options());
    const struct endpoint *receiver = &setup.pairs[0].b;

    for (uint64_t first = 0; first < UINT64_C(3) * DEPTH; first += DEPTH) {
        uint64_t next[] = {first, first + 1};

        fill(&setup, first, DEPTH);
        for (uint64_t id = first; id < first + DEPTH; id++) {
            const struct endpoint *sender = &setup.pairs[id % 2].a;

            span_fill(slot(sender, id), id);
            post(sender, id, IBV_WR_SEND, slot(sender, id), NO_SPAN);
        }
        for (int i = 0; i < DEPTH; i++) {
            struct ibv_wc completion = next_completion(receiver->cq);
            size_t pair = completion.qp_num != receiver->qp->qp_num;

            expect_status(completion, IBV_WC_SUCCESS);
            expect_span(slot(receiver, completion.wr_id), next[pair]);
            next[pair] += 2;
        }
        for (int i = 0; i < DEPTH; i++)
            expect_status(next_completion(setup.pairs[0].a.cq), IBV_WC_SUCCESS);
    }
}

static void empty_queue_makes_a_sender_wait(void)
{
    struct setup setup = setup_open(default_options());

    post(&setup.pairs[0].a, 1, IBV_WR_SEND, NO_SPAN, NO_SPAN);
    expect_no_completion(setup.pairs[0].a.cq);
    fill(&setup, 2, 1);
    expect_success(&setup.pairs[0].a, 1);
    expect_success(&setup.pairs[0].b, 2);
}

static void empty_queue_exhausts_an_impatient_sender(void)
{
    struct options options = default_options();

    options.rnr_retry = 1;

    struct setup setup = setup_open(options);
    post(&setup.pairs[0].a, 1, IBV_WR_SEND, NO_SPAN, NO_SPAN);
    expect_completion(&setup.pairs[0].a, 1, IBV_WC_RNR_RETRY_EXC_ERR);
}

static uint32_t limit_of(struct ibv_srq *srq)
{
    struct ibv_srq_attr attributes;

    assert_int_equal(ibv_query_srq(srq, &attributes), 0);
    assert_true(attributes.max_wr >= DEPTH);
    return attributes.srq_limit;
}

static int arm(struct ibv_srq *srq, uint32_t limit)
{
    return ibv_modify_srq(srq, &(struct ibv_srq_attr){.srq_limit = limit}, IBV_SRQ_LIMIT);
}

static void limit_gives_one_event_when_fewer_are_left(void)
{
    struct setup setup = setup_open(default_options());

    fill(&setup, 0, 4);
    assert_int_equal(arm(setup.srq, 1000 * DEPTH), EINVAL);
    assert_int_equal(arm(setup.srq, 3), 0);
    send_into(&setup.pairs[0], 0);
    expect_no_async_event(setup.srq->context);
    assert_int_equal(limit_of(setup.srq), 3);
    send_into(&setup.pairs[1], 1);
    expect_async_event(setup.srq->context, IBV_EVENT_SRQ_LIMIT_REACHED, setup.srq);
    assert_int_equal(limit_of(setup.srq), 0);
    send_into(&setup.pairs[0], 2);
    expect_no_async_event(setup.srq->context);
}

static int resize(struct ibv_srq *srq, uint32_t depth)
{
    return ibv_modify_srq(srq, &(struct ibv_srq_attr){.max_wr = depth}, IBV_SRQ_MAX_WR);
}

static void need_resizing(struct ibv_context *context)
{
    struct ibv_device_attr device;

    assert_int_equal(ibv_query_device(context, &device), 0);
    skip_if(!(device.device_cap_flags & IBV_DEVICE_SRQ_RESIZE), "the device cannot resize an SRQ");
}

static uint32_t depth_of(struct ibv_srq *srq)
{
    struct ibv_srq_attr attributes;

    assert_int_equal(ibv_query_srq(srq, &attributes), 0);
    return attributes.max_wr;
}

static void resizing_keeps_the_waiting_receives_in_order(void)
{
    struct setup setup = setup_open(default_options());
    uint64_t next = 0;

    need_resizing(setup.srq->context);
    fill(&setup, 0, DEPTH);
    for (; next < 3; next++)
        send_into(&setup.pairs[0], next);
    assert_int_equal(resize(setup.srq, 5 * DEPTH), 0);
    assert_int_equal(depth_of(setup.srq), 5 * DEPTH);
    fill(&setup, DEPTH, 4 * DEPTH + 3);
    assert_int_equal(post_shared(setup.srq, 0, slot(&setup.pairs[0].b, 0)), ENOMEM);
    for (; next < UINT64_C(5) * DEPTH; next++)
        send_into(&setup.pairs[next % 2], next);

    /* Three receives are waiting. */
    assert_int_equal(resize(setup.srq, 2), EINVAL);
    assert_int_equal(resize(setup.srq, INT32_MAX), EINVAL);
    assert_int_equal(arm(setup.srq, 4), 0);
    assert_int_equal(resize(setup.srq, 3), EINVAL);
    assert_int_equal(depth_of(setup.srq), 5 * DEPTH);
    assert_int_equal(ibv_modify_srq(setup.srq, &(struct ibv_srq_attr){.max_wr = 3, .srq_limit = 1},
                                    IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT),
                     0);
    assert_int_equal(post_shared(setup.srq, 0, slot(&setup.pairs[0].b, 0)), ENOMEM);
    for (; next < UINT64_C(5) * DEPTH + 3; next++)
        send_into(&setup.pairs[0], next);
    expect_async_event(setup.srq->context, IBV_EVENT_SRQ_LIMIT_REACHED, setup.srq);
}

static void resizing_while_messages_arrive_loses_and_repeats_no_receive(void)
{
    struct setup setup = setup_open(default_options());
    const struct pair *pair = &setup.pairs[0];

    need_resizing(setup.srq->context);
    for (uint64_t first = 0; first < UINT64_C(50) * DEPTH; first += DEPTH) {
        fill(&setup, first, DEPTH);
        for (uint64_t id = first; id < first + DEPTH; id++)
            post(&pair->a, id, IBV_WR_SEND, slot(&pair->a, id), NO_SPAN);
        assert_int_equal(resize(setup.srq, DEPTH + first % 100), 0);
        for (uint64_t id = first; id < first + DEPTH; id++) {
            expect_success(&pair->b, id);
            expect_success(&pair->a, id);
        }
    }
}

static void unread_event_goes_with_its_queue(void)
{
    struct setup setup = setup_open(default_options());

    fill(&setup, 0, 1);
    assert_int_equal(arm(setup.srq, 1), 0);
    send_into(&setup.pairs[0], 0);
    release(setup.pairs[0].b.qp);
    release(setup.pairs[1].b.qp);
    release(setup.srq);
    expect_no_async_event(setup.pairs[0].b.context);
}

static void failed_qp_says_that_it_is_done_and_leaves_the_receives(void)
{
    struct setup setup = setup_open(default_options());

    fill(&setup, 0, 2);
    qp_force(setup.pairs[0].b.qp, IBV_QPS_ERR);
    expect_async_event(setup.srq->context, IBV_EVENT_QP_LAST_WQE_REACHED, setup.pairs[0].b.qp);
    send_into(&setup.pairs[1], 0);
    send_into(&setup.pairs[1], 1);
    expect_no_async_event(setup.srq->context);
}

static void receives_are_checked_against_the_queues_own_pd(void)
{
    struct pair ends = pair_open_unconnected(default_options());
    struct ibv_pd *pd = pd_new(ends.b.context);
    struct region region = region_new(pd, MEMORY_ALIGNED, 8);
    struct ibv_srq *srq = srq_new(pd);
    struct pair pair = connect_to(ends, srq);

    assert_int_equal(post_shared(srq, 0, span_all(region)), 0);
    assert_int_equal(post_shared(srq, 1, span_all(pair.b.buffer)), 0);
    send_into(&pair, 0);
    post(&pair.a, 1, IBV_WR_SEND, span_of(pair.a.buffer, 0, 8), NO_SPAN);
    expect_completion(&pair.b, 1, IBV_WC_LOC_PROT_ERR);
}

static void bad_receives_and_sizes_are_refused(void)
{
    struct setup setup = setup_open(default_options());
    const struct endpoint *receiver = &setup.pairs[0].b;
    struct ibv_sge sges[3] = {0};
    struct ibv_recv_wr request = {.sg_list = sges, .num_sge = ARRAY_SIZE(sges)}, *refused;

    assert_int_equal(ibv_post_srq_recv(setup.srq, &request, &refused), EINVAL);
    assert_ptr_equal(refused, &request);
    request.num_sge = 1;
    assert_int_equal(ibv_post_recv(receiver->qp, &request, &refused), EINVAL);
    fill(&setup, 0, DEPTH);
    assert_int_equal(post_shared(setup.srq, DEPTH, slot(receiver, 0)), ENOMEM);
    assert_null(
        ibv_create_srq(receiver->pd, &(struct ibv_srq_init_attr){.attr.max_wr = INT32_MAX}));
    assert_int_equal(errno, EINVAL);
}

static void queue_in_use_and_its_pd_cannot_go(void)
{
    struct setup setup = setup_open(default_options());
    struct ibv_pd *pd = pd_new(setup.srq->context);

    srq_new(pd);
    assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
    assert_int_equal(ibv_destroy_srq(setup.srq), EBUSY);
    fill(&setup, 0, 1);
    send_into(&setup.pairs[0], 0);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(empty_queue_makes_a_sender_wait),
        TEST(empty_queue_exhausts_an_impatient_sender),
        TEST(limit_gives_one_event_when_fewer_are_left),
        TEST(resizing_keeps_the_waiting_receives_in_order),
        TEST(resizing_while_messages_arrive_loses_and_repeats_no_receive),
        TEST(unread_event_goes_with_its_queue),
        TEST(failed_qp_says_that_it_is_done_and_leaves_the_receives),
        TEST(receives_are_checked_against_the_queues_own_pd),
        TEST(bad_receives_and_sizes_are_refused),
        TEST(queue_in_use_and_its_pd_cannot_go),
    };
    const struct test over_memory[] = {
        TEST(interleaved_messages_each_get_a_receive_of_their_own),
    };

    harness_init(argc, argv);

    bool passed = harness_run(tests, ARRAY_SIZE(tests), NULL);
    return !(run_over_memory_kinds(over_memory, ARRAY_SIZE(over_memory)) && passed);
}
