/*
 * Sample traffic for the tests of `fairverbs capture`. In the story_* tests, each payload repeats
 * the first letter of its opcode, so that a script can recognise the payload in a capture.
 */
#include "verbs/fixture/datagram.h"

#define LONG_SIZE 10001

static struct span filled_with(const struct endpoint *endpoint, char letter, size_t size)
{
    struct span span = span_of(endpoint->buffer, 0, size);

    memset(span.bytes, letter, size);
    return span;
}

static void story_of_a_connection(void)
{
    struct options options = default_options();

    options.first_psn = 0xfffffe;
    options.qp_access |= IBV_ACCESS_REMOTE_ATOMIC;
    options.memory = MEMORY_UNALIGNED;

    struct pair pair = pair_open(options);
    struct span far = span_of(pair.b.buffer, 0, LONG_SIZE);

    transfer(&pair, IBV_WR_SEND_WITH_IMM, filled_with(&pair.a, 's', LONG_SIZE), far);
    transfer(&pair, IBV_WR_RDMA_WRITE, filled_with(&pair.a, 'w', LONG_SIZE), far);
    transfer(&pair, IBV_WR_RDMA_READ, span_of(pair.a.buffer, 0, 101),
             filled_with(&pair.b, 'r', 101));
    post_atomic(&pair.a, IBV_WR_ATOMIC_FETCH_AND_ADD, span_of(pair.a.buffer, 0, 8),
                atomic_word_new(&pair.b), 1, 0);
    expect_success(&pair.a, IBV_WR_ATOMIC_FETCH_AND_ADD);
    far.rkey ^= 0x5a5a5a;
    post(&pair.a, 1, IBV_WR_RDMA_WRITE, span_of(pair.a.buffer, 0, 0x20), far);
    expect_completion(&pair.a, 1, IBV_WC_REM_ACCESS_ERR);
}

static void story_of_a_datagram(void)
{
    struct pair pair = pair_open(datagram_options());

    post_receive(&pair.b, 0, datagram_slot(&pair.b, 0));
    send_to(&pair.a, 1, DATAGRAM_SIZE, destination_of(&pair.a, &pair.b));
    expect_datagram(&pair.b, 0, 1);
}

static void every_opcode_of(enum ibv_qp_type transport)
{
    static const enum ibv_wr_opcode opcodes[] = {IBV_WR_SEND, IBV_WR_SEND_WITH_IMM,
                                                 IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,
                                                 IBV_WR_RDMA_READ};
    struct options options = default_options();

    options.transport = transport;

    struct pair pair = pair_open(options);
    for (size_t i = 0; i < ARRAY_SIZE(opcodes) - (transport == IBV_QPT_UC); i++) {
        for (size_t size = 101; size <= LONG_SIZE; size += LONG_SIZE - 101)
            transfer(&pair, opcodes[i], filled_with(&pair.a, 'e', size),
                     filled_with(&pair.b, 'e', size));
    }
}

static void every_other_opcode(void)
{
    struct options options = default_options();

    every_opcode_of(IBV_QPT_RC);
    every_opcode_of(IBV_QPT_UC);
    options.qp_access |= IBV_ACCESS_REMOTE_ATOMIC;

    struct pair pair = pair_open(options);
    post_atomic(&pair.a, IBV_WR_ATOMIC_CMP_AND_SWP, span_of(pair.a.buffer, 0, 8),
                atomic_word_new(&pair.b), 1, 2);
    expect_success(&pair.a, IBV_WR_ATOMIC_CMP_AND_SWP);

    /* The key names no window, so the request fails, but only after its packets are sent. */
    for (size_t size = 101; size <= LONG_SIZE; size += LONG_SIZE - 101) {
        pair = pair_open(options);
        post_receive(&pair.b, 1, span_all(pair.b.buffer));
        post(&pair.a, 1, IBV_WR_SEND_WITH_INV, filled_with(&pair.a, 'e', size), NO_SPAN);
        expect_completion(&pair.a, 1, IBV_WC_REM_ACCESS_ERR);
    }

    pair = pair_open(datagram_options());

    struct span payload = filled_with(&pair.a, 'e', DATAGRAM_SIZE);
    struct ibv_send_wr request =
        datagram(1, IBV_WR_SEND_WITH_IMM, &payload, destination_of(&pair.a, &pair.b));
    post_list(&pair.a, &request);
    expect_success(&pair.a, 1);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {TEST(story_of_a_connection), TEST(story_of_a_datagram),
                                 TEST(every_other_opcode)};

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
