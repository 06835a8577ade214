/*
 * fv0 copies a small payload when it is posted, unless a fence forbids that. Verbs promises this
 * only for inline data, but NICs read a payload so soon that programs have come to rely on it.
 */
#include "fixture/datagram.h"
#include "fixture/usage.h"

#define SIZE (64 * KIB)
#define SMALL_SIZE 256
#define OFFSET (SIZE / 2 - 100) /* The larger payloads cross from one page to the next. */
#define ROUNDS 20

struct setup {
    struct pair pair;
    struct region source;
    struct destination destination; /* Only used on UD. */
};

static struct setup setup_open(enum ibv_qp_type transport)
{
    struct setup setup = {.pair = pair_open(default_options())};
    struct pair *pair = &setup.pair;

    setup.source = region_use(pair, memory_new(MEMORY_ALIGNED, SIZE), SIZE, FULL_ACCESS);
    if (transport != IBV_QPT_RC) {
        pair->a.options.transport = pair->b.options.transport = transport;
        *pair = pair_sibling(pair);
    }
    if (transport == IBV_QPT_UD)
        setup.destination = destination_of(&pair->a, &pair->b);
    return setup;
}

static struct ibv_send_wr request_in(const struct setup *setup, enum ibv_wr_opcode opcode,
                                     struct span *payload, struct span remote)
{
    if (setup->destination.handle)
        return datagram(1, opcode, payload, setup->destination);
    return work_request(1, opcode, payload, remote);
}

static void overwrite_after_post(const struct setup *setup, enum ibv_wr_opcode opcode, size_t size,
                                 uint32_t seed)
{
    const struct pair *pair = &setup->pair;
    const size_t header_size = setup->destination.handle ? GRH_SIZE : 0;
    struct span payload = span_of(setup->source, OFFSET, size);
    struct span room = span_of(pair->b.buffer, 0, header_size + size);
    struct ibv_sge halves[] = {span_of(setup->source, OFFSET, size / 2).sge,
                               span_of(setup->source, OFFSET + size / 2, size - size / 2).sge};
    struct ibv_send_wr request = request_in(setup, opcode, &payload, room);

    if (seed % 2 && size > 1) {
        request.sg_list = halves;
        request.num_sge = ARRAY_SIZE(halves);
    }
    span_fill(payload, seed);
    prepare_for(&pair->b, 1, opcode, room);
    post_list(&pair->a, &request);
    span_wipe(payload);
    expect_success(&pair->a, 1);
    if (opcode == IBV_WR_RDMA_WRITE)
        transfer(pair, IBV_WR_SEND, NO_SPAN, NO_SPAN); /* This arrives behind the WRITE. */
    else
        expect_success(&pair->b, 1);
    expect_pattern(room.bytes + header_size, size, seed);
}

static void expect_taken_at_post(enum ibv_qp_type transport)
{
    const enum ibv_wr_opcode opcodes[] = {IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,
                                          IBV_WR_RDMA_WRITE_WITH_IMM};
    const size_t sizes[] = {1, MAX_INLINE_SIZE + 1, SMALL_SIZE - 1, SMALL_SIZE};
    struct setup setup = setup_open(transport);

    for (size_t i = 0; i < (transport == IBV_QPT_UD ? 2 : ARRAY_SIZE(opcodes)); i++) {
        for (uint32_t seed = 0; seed < ROUNDS * ARRAY_SIZE(sizes); seed++)
            overwrite_after_post(&setup, opcodes[i], sizes[seed / ROUNDS], seed);
    }
}

static void small_payload_is_taken_at_the_post_on_ud(void)
{
    expect_taken_at_post(IBV_QPT_UD);
}

static void small_payload_is_taken_at_the_post_on_uc(void)
{
    expect_taken_at_post(IBV_QPT_UC);
}

static void small_payload_is_taken_at_the_post_on_rc(void)
{
    expect_taken_at_post(IBV_QPT_RC);
}

/* No receive is posted until the queue is full, so nothing can have left by then. */
static void full_queue_of_sends_from_one_buffer_keeps_each_payload(void)
{
    struct setup setup = setup_open(IBV_QPT_RC);
    const struct pair *pair = &setup.pair;
    const uint32_t depth = pair->a.options.queue_depth;
    struct span payload = span_of(setup.source, OFFSET, SMALL_SIZE);

    for (uint32_t i = 0; i < depth; i++) {
        span_fill(payload, i);
        post(&pair->a, i, IBV_WR_SEND, payload, NO_SPAN);
    }
    span_wipe(payload);
    for (uint32_t i = 0; i < depth; i++)
        post_receive(&pair->b, i, span_of(pair->b.buffer, i * SMALL_SIZE, SMALL_SIZE));
    for (uint32_t i = 0; i < depth; i++) {
        expect_success(&pair->a, i);
        expect_success(&pair->b, i);
        expect_span(span_of(pair->b.buffer, i * SMALL_SIZE, SMALL_SIZE), i);
    }
}

/* The first SEND gets its receive last, which holds the READ back until everything is posted. */
static void forward_what_was_read(const struct setup *setup, bool is_one_list, uint32_t seed)
{
    const struct pair *pair = &setup->pair;
    struct span relay = span_of(setup->source, OFFSET, SMALL_SIZE);
    struct span far[4];

    for (size_t i = 0; i < ARRAY_SIZE(far); i++)
        far[i] = span_of(pair->b.buffer, i * SMALL_SIZE, SMALL_SIZE);

    struct ibv_send_wr requests[] = {
        work_request(0, IBV_WR_SEND, &NO_SPAN, NO_SPAN),
        work_request(1, IBV_WR_RDMA_READ, &relay, far[0]),
        work_request(2, IBV_WR_SEND, &relay, NO_SPAN),
        work_request(3, IBV_WR_RDMA_WRITE, &relay, far[2]),
        work_request(4, IBV_WR_SEND, &relay, NO_SPAN),
    };

    requests[2].send_flags |= IBV_SEND_FENCE;
    span_wipe(relay);
    span_fill(far[0], seed);
    if (is_one_list)
        link_requests(requests, ARRAY_SIZE(requests));
    for (size_t i = 0; i < (is_one_list ? 1 : ARRAY_SIZE(requests)); i++)
        post_list(&pair->a, &requests[i]);
    post_receive(&pair->b, 0, NO_SPAN);
    post_receive(&pair->b, 2, far[1]);
    post_receive(&pair->b, 4, far[3]);
    for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
        expect_success(&pair->a, i);
        if (requests[i].opcode == IBV_WR_SEND)
            expect_success(&pair->b, i);
    }
    for (size_t i = 1; i < ARRAY_SIZE(far); i++)
        expect_span(far[i], seed);
}

static void fenced_send_and_those_behind_it_see_an_earlier_read(void)
{
    struct setup setup = setup_open(IBV_QPT_RC);

    forward_what_was_read(&setup, true, 1);
    forward_what_was_read(&setup, false, 2);
}

static void payload_is_taken_at_the_post_again_once_a_fence_has_passed(void)
{
    struct setup setup = setup_open(IBV_QPT_RC);

    forward_what_was_read(&setup, true, 1);
    for (uint32_t seed = 0; seed < ROUNDS; seed++)
        overwrite_after_post(&setup, IBV_WR_SEND, SMALL_SIZE, seed);
}

static void expect_local_protection_error(const struct setup *setup, struct span payload)
{
    const struct pair *pair = &setup->pair;
    struct ibv_send_wr request = request_in(setup, IBV_WR_SEND, &payload, NO_SPAN);

    post_receive(&pair->b, 2, span_all(pair->b.buffer));
    post_list(&pair->a, &request);
    expect_completion(&pair->a, 1, IBV_WC_LOC_PROT_ERR);
    expect_untouched(pair->b.buffer);
    pair_reconnect(pair);
}

static void expect_keys_checked(enum ibv_qp_type transport)
{
    struct setup setup = setup_open(transport);
    struct ibv_pd *other_pd = pd_new(setup.pair.a.context);
    struct region foreign = region_register(other_pd, setup.source.bytes, SIZE, FULL_ACCESS);
    struct span wrong_key = span_of(setup.source, 0, SMALL_SIZE);
    struct span unmapped = wrong_key;

    wrong_key.sge.lkey ^= 0x5a5a5a;
    unmapped.sge.addr = 8;
    span_fill(span_all(setup.source), 1);
    span_wipe(span_all(setup.pair.b.buffer));
    expect_local_protection_error(&setup, wrong_key);
    expect_local_protection_error(&setup, unmapped);
    expect_local_protection_error(&setup, span_of(setup.source, SIZE - SMALL_SIZE + 1, SMALL_SIZE));
    expect_local_protection_error(&setup, span_of(foreign, 0, SMALL_SIZE));
    release(setup.source.mr);
    expect_local_protection_error(&setup, span_of(setup.source, 0, SMALL_SIZE));
}

static void small_payload_needs_a_good_key_on_ud(void)
{
    expect_keys_checked(IBV_QPT_UD);
}

static void small_payload_needs_a_good_key_on_uc(void)
{
    expect_keys_checked(IBV_QPT_UC);
}

static void small_payload_needs_a_good_key_on_rc(void)
{
    expect_keys_checked(IBV_QPT_RC);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(small_payload_is_taken_at_the_post_on_ud),
        TEST(small_payload_is_taken_at_the_post_on_uc),
        TEST(small_payload_is_taken_at_the_post_on_rc),
        TEST(full_queue_of_sends_from_one_buffer_keeps_each_payload),
        TEST(fenced_send_and_those_behind_it_see_an_earlier_read),
        TEST(payload_is_taken_at_the_post_again_once_a_fence_has_passed),
        TEST(small_payload_needs_a_good_key_on_ud),
        TEST(small_payload_needs_a_good_key_on_uc),
        TEST(small_payload_needs_a_good_key_on_rc),
    };

    harness_init(argc, argv);
    return !run_over_usages(tests, ARRAY_SIZE(tests), NULL);
}
