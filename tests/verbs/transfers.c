/* One request at a time: each opcode delivers exactly its bytes, whatever their size and place. */
#include <string.h>

#include "fixture/traffic.h"

static const enum ibv_wr_opcode opcodes[] = {
    IBV_WR_SEND,      IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,
    IBV_WR_RDMA_READ,
};

enum place {
    AT_START,
    ACROSS_PAGES,
    AT_END,
    PLACE_COUNT,
};

static struct span span_at(struct region region, enum place place, size_t size)
{
    const size_t offsets[] = {0, region.size / 2 - 3, region.size - size};

    return span_of(region, offsets[place], size);
}

static void expect_exact_delivery(const struct pair *pair, enum ibv_wr_opcode opcode,
                                  struct span local, struct span remote)
{
    expect_delivery(pair, opcode, local, remote);
    expect_untouched(pair->a.buffer);
    expect_untouched(pair->b.buffer);
}

static void deliver_small_sizes(enum ibv_wr_opcode opcode)
{
    const size_t sizes[] = {1, 2, 7, 16, 63, 64, 65, 255, 1024, 1025, 4095, 4096, 4097, 12289};
    struct options options = default_options();

    options.buffer_size = 32 * KIB;

    struct pair pair = pair_open(options);

    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        for (enum place place = 0; place < PLACE_COUNT; place++)
            expect_exact_delivery(&pair, opcode, span_at(pair.a.buffer, place, sizes[i]),
                                  span_at(pair.b.buffer, (place + i) % PLACE_COUNT, sizes[i]));
    }
}

static void deliver_whole_regions(enum ibv_wr_opcode opcode)
{
    const size_t sizes[] = {1, 4097, 64 * KIB, 64 * KIB + 1, 300007, 3 * MIB + 5};
    struct pair pair = pair_open(default_options());

    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        pair.a.buffer = region_new(pair.a.pd, pair.a.options.memory, sizes[i]);
        pair.b.buffer = region_new(pair.b.pd, pair.b.options.memory, sizes[i]);
        expect_exact_delivery(&pair, opcode, span_all(pair.a.buffer), span_all(pair.b.buffer));
    }
}

static void send_delivers_any_size(void)
{
    deliver_small_sizes(IBV_WR_SEND);
    deliver_whole_regions(IBV_WR_SEND);
}

static void send_with_immediate_delivers_any_size(void)
{
    deliver_small_sizes(IBV_WR_SEND_WITH_IMM);
    deliver_whole_regions(IBV_WR_SEND_WITH_IMM);
}

static void write_delivers_any_size(void)
{
    deliver_small_sizes(IBV_WR_RDMA_WRITE);
    deliver_whole_regions(IBV_WR_RDMA_WRITE);
}

static void write_with_immediate_delivers_any_size(void)
{
    deliver_small_sizes(IBV_WR_RDMA_WRITE_WITH_IMM);
    deliver_whole_regions(IBV_WR_RDMA_WRITE_WITH_IMM);
}

static void read_delivers_any_size(void)
{
    deliver_small_sizes(IBV_WR_RDMA_READ);
    deliver_whole_regions(IBV_WR_RDMA_READ);
}

static void short_send_leaves_the_rest_of_its_receive_alone(void)
{
    struct pair pair = pair_open(default_options());
    struct span message = span_of(pair.a.buffer, 0, 5000);
    struct span filled = span_of(pair.b.buffer, 0, 5000);

    span_fill(message, 1);
    transfer(&pair, IBV_WR_SEND, message, span_all(pair.b.buffer));
    expect_span(filled, 1);
    expect_untouched_around(pair.b.buffer, filled);
}

static void write_with_immediate_leaves_its_receive_buffer_alone(void)
{
    struct pair pair = pair_open(default_options());
    struct span message = span_of(pair.a.buffer, 0, 5000);
    struct span target = span_of(pair.b.buffer, 20000, 5000);

    span_fill(message, 1);
    post_receive(&pair.b, 1, span_of(pair.b.buffer, 0, 100));
    post(&pair.a, 1, IBV_WR_RDMA_WRITE_WITH_IMM, message, target);
    expect_received(&pair.b, 1, IBV_WR_RDMA_WRITE_WITH_IMM, 5000);
    expect_span(target, 1);
    expect_untouched_around(pair.b.buffer, target);
}

static void write_and_read_consume_no_receive(void)
{
    struct pair pair = pair_open(default_options());

    post_receive(&pair.b, 1, NO_SPAN);
    expect_delivery(&pair, IBV_WR_RDMA_WRITE, span_all(pair.a.buffer), span_all(pair.b.buffer));
    expect_delivery(&pair, IBV_WR_RDMA_READ, span_all(pair.a.buffer), span_all(pair.b.buffer));
    expect_no_completion(pair.b.cq);
}

static void zero_length_requests_move_nothing(void)
{
    struct pair pair = pair_open(default_options());

    for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++)
        expect_exact_delivery(&pair, opcodes[i], span_of(pair.a.buffer, 9, 0),
                              span_of(pair.b.buffer, 9, 0));
}

static void zero_length_requests_need_no_sge_and_no_key(void)
{
    struct pair pair = pair_open(default_options());

    for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++)
        transfer(&pair, opcodes[i], NO_SPAN, NO_SPAN);
}

/* The request waits behind a SEND that has no receive yet, while its source is overwritten. */
static void deliver_inline(const struct pair *pair, enum ibv_wr_opcode opcode, uint32_t size)
{
    uint8_t *unregistered = memory_new(MEMORY_UNALIGNED, size);
    struct ibv_sge sges[] = {
        {.addr = (uintptr_t)unregistered, .length = size / 3},
        {.addr = (uintptr_t)unregistered + size / 3, .length = size - size / 3},
    };
    struct span target = span_at(pair->b.buffer, ACROSS_PAGES, size);
    struct ibv_send_wr request = work_request(2, opcode, &NO_SPAN, target);

    request.sg_list = sges;
    request.num_sge = ARRAY_SIZE(sges);
    request.send_flags |= IBV_SEND_INLINE;
    pattern_fill(unregistered, size, size);
    post(&pair->a, 1, IBV_WR_SEND, NO_SPAN, NO_SPAN);
    post_list(&pair->a, &request);
    memset(unregistered, 0, size);

    post_receive(&pair->b, 1, NO_SPAN);
    prepare_for(&pair->b, 2, opcode, target);
    expect_success(&pair->a, 1);
    expect_success(&pair->b, 1);
    expect_sent(&pair->a, 2, opcode, size);
    expect_received(&pair->b, 2, opcode, size);
    expect_span(target, size);
    expect_untouched_around(pair->b.buffer, target);
    span_wipe(target);
}

static void inline_data_needs_no_key_and_is_copied_when_posted(void)
{
    struct pair pair = pair_open(default_options());
    const uint32_t sizes[] = {1, 16, 37, pair.a.capacity.max_inline_data};

    for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
        for (size_t j = 0; opcodes[i] != IBV_WR_RDMA_READ && j < ARRAY_SIZE(sizes); j++)
            deliver_inline(&pair, opcodes[i], sizes[j]);
    }
}

/* A message cut into pieces, each in a region of its own. */
struct pieces {
    struct region regions[MAX_SGES];
    struct span spans[MAX_SGES];
    struct ibv_sge sges[MAX_SGES];
};

#define CUT_MESSAGE_SIZE 30000

static const uint32_t cuts[][MAX_SGES] = {
    {1, 4095, 20000, 3, 5901},
    {9000, 9000, 1, 11998, 1},
    {0, 12345, 0, 17655, 0},
};

static struct pieces pieces_new(const struct endpoint *endpoint, const uint32_t *sizes)
{
    struct pieces pieces;

    for (size_t i = 0; i < MAX_SGES; i++) {
        pieces.regions[i] = region_new(endpoint->pd, endpoint->options.memory, 24 * KIB);
        pieces.spans[i] = span_of(pieces.regions[i], 101 * i, sizes[i]);
        pieces.sges[i] = pieces.spans[i].sge;
    }
    return pieces;
}

static void pieces_fill(const struct pieces *pieces, uint32_t seed)
{
    uint8_t message[CUT_MESSAGE_SIZE];

    pattern_fill(message, sizeof(message), seed);
    for (size_t i = 0, offset = 0; i < MAX_SGES; offset += pieces->sges[i++].length)
        memcpy(pieces->spans[i].bytes, message + offset, pieces->sges[i].length);
}

static void expect_pieces(const struct pieces *pieces, uint32_t seed)
{
    uint8_t message[CUT_MESSAGE_SIZE];

    for (size_t i = 0, offset = 0; i < MAX_SGES; offset += pieces->sges[i++].length) {
        memcpy(message + offset, pieces->spans[i].bytes, pieces->sges[i].length);
        expect_untouched_around(pieces->regions[i], pieces->spans[i]);
    }
    expect_pattern(message, sizeof(message), seed);
}

static void transfer_pieces(const struct endpoint *endpoint, enum ibv_wr_opcode opcode,
                            struct pieces *local, struct span remote)
{
    struct ibv_send_wr request = work_request(1, opcode, &NO_SPAN, remote);

    request.sg_list = local->sges;
    request.num_sge = MAX_SGES;
    post_list(endpoint, &request);
    expect_sent(endpoint, 1, opcode, CUT_MESSAGE_SIZE);
}

static void send_gathers_and_scatters_at_different_cuts(void)
{
    struct pair pair = pair_open(default_options());

    for (size_t i = 0; i < ARRAY_SIZE(cuts); i++) {
        struct pieces source = pieces_new(&pair.a, cuts[i]);
        struct pieces target = pieces_new(&pair.b, cuts[(i + 1) % ARRAY_SIZE(cuts)]);

        pieces_fill(&source, i);
        post_receive_sges(&pair.b, 1, target.sges, MAX_SGES);
        transfer_pieces(&pair.a, IBV_WR_SEND, &source, NO_SPAN);
        expect_received(&pair.b, 1, IBV_WR_SEND, CUT_MESSAGE_SIZE);
        expect_pieces(&target, i);
    }
}

static void write_gathers_and_read_scatters(void)
{
    struct pair pair = pair_open(default_options());
    struct span remote = span_of(pair.b.buffer, 3, CUT_MESSAGE_SIZE);

    for (size_t i = 0; i < ARRAY_SIZE(cuts); i++) {
        struct pieces source = pieces_new(&pair.a, cuts[i]);
        struct pieces target = pieces_new(&pair.a, cuts[(i + 1) % ARRAY_SIZE(cuts)]);

        pieces_fill(&source, i);
        transfer_pieces(&pair.a, IBV_WR_RDMA_WRITE, &source, remote);
        expect_span(remote, i);
        expect_untouched_around(pair.b.buffer, remote);
        transfer_pieces(&pair.a, IBV_WR_RDMA_READ, &target, remote);
        expect_pieces(&target, i);
    }
}

static void expect_every_opcode_delivers(const struct pair *pair)
{
    for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++)
        expect_exact_delivery(pair, opcodes[i], span_at(pair->a.buffer, AT_START, 10000),
                              span_at(pair->b.buffer, AT_END, 10000));
}

/* The kernel demands that an iova and its memory agree in their offset within a page. */
static void rebase_buffer(struct endpoint *endpoint, uint64_t base)
{
    struct region old = endpoint->buffer;
    uint64_t iova = base + old.iova % page_size();

    release(old.mr);
    endpoint->buffer =
        region_adopt(ibv_reg_mr_iova(endpoint->pd, old.bytes, old.size, iova, FULL_ACCESS), iova);
}

static void regions_are_addressed_by_their_iova(void)
{
    struct pair pair = pair_open(default_options());

    rebase_buffer(&pair.a, 0);
    rebase_buffer(&pair.b, UINT64_C(0xabcd) << 48);

    struct pair reversed = pair_reversed(&pair);

    expect_every_opcode_delivers(&pair);
    expect_every_opcode_delivers(&reversed);
}

static void zero_based_region_is_addressed_by_offset(void)
{
    if (skip_check_on_soft_roce("ignores IBV_ACCESS_ZERO_BASED"))
        return;

    struct pair pair = pair_open(default_options());
    struct region old = pair.b.buffer;

    release(old.mr);
    pair.b.buffer = region_adopt(
        ibv_reg_mr(pair.b.pd, old.bytes, old.size, FULL_ACCESS | IBV_ACCESS_ZERO_BASED), 0);
    expect_exact_delivery(&pair, IBV_WR_RDMA_WRITE, span_at(pair.a.buffer, AT_START, 10000),
                          span_at(pair.b.buffer, AT_END, 10000));
    expect_exact_delivery(&pair, IBV_WR_RDMA_READ, span_at(pair.a.buffer, AT_END, 10000),
                          span_at(pair.b.buffer, AT_START, 10000));
}

static void optional_access_flags_are_accepted(void)
{
    struct pair pair = pair_open(default_options());
    struct region old = pair.b.buffer;

    release(old.mr);
    pair.b.buffer =
        region_register(pair.b.pd, old.bytes, old.size, FULL_ACCESS | IBV_ACCESS_RELAXED_ORDERING);
    expect_every_opcode_delivers(&pair);
}

static void qp_can_be_connected_to_itself(void)
{
    struct endpoint self = endpoint_open(default_options());
    struct ibv_qp_init_attr attributes = qp_init_attributes(&self);
    struct pair pair = {self, self};

    /* Separate CQs for sends and receives make the order of completions predictable. */
    attributes.recv_cq = pair.b.cq = cq_new(&self, NULL);
    endpoint_create_qp(&pair.a, attributes);
    pair.b.qp = pair.a.qp;
    endpoint_advance(&pair.a, endpoint_address(&pair.a), IBV_QPS_RTS);
    expect_every_opcode_delivers(&pair);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(send_delivers_any_size),
        TEST(send_with_immediate_delivers_any_size),
        TEST(write_delivers_any_size),
        TEST(write_with_immediate_delivers_any_size),
        TEST(read_delivers_any_size),
        TEST(short_send_leaves_the_rest_of_its_receive_alone),
        TEST(write_with_immediate_leaves_its_receive_buffer_alone),
        TEST(write_and_read_consume_no_receive),
        TEST(zero_length_requests_move_nothing),
        TEST(zero_length_requests_need_no_sge_and_no_key),
        TEST(inline_data_needs_no_key_and_is_copied_when_posted),
        TEST(send_gathers_and_scatters_at_different_cuts),
        TEST(write_gathers_and_read_scatters),
        TEST(regions_are_addressed_by_their_iova),
        TEST(zero_based_region_is_addressed_by_offset),
        TEST(optional_access_flags_are_accepted),
        TEST(qp_can_be_connected_to_itself),
    };

    harness_init(argc, argv);
    return !run_over_memory_kinds(tests, ARRAY_SIZE(tests));
}
