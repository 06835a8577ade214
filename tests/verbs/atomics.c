/* Compare-and-swap, and fetch-and-add. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fixture/traffic.h"

#define ADD IBV_WR_ATOMIC_FETCH_AND_ADD
#define SWAP IBV_WR_ATOMIC_CMP_AND_SWP
#define WORD sizeof(uint64_t)
#define ATOMIC_ACCESS (FULL_ACCESS | IBV_ACCESS_REMOTE_ATOMIC)
#define REGION_SIZE (64 * KIB)

/*
 * Keeps the library from moving pages. Call this before the first device is opened. Only a staged
 * atomic is executed by the process that owns the word.
 */
static void stage_all_memory(void)
{
    setenv("FAIRVERBS_MOVE_PAGES", "off", 1);
}

static struct pair atomic_pair(void)
{
    struct options options = default_options();

    options.qp_access = ATOMIC_ACCESS;
    return pair_open(options);
}

/* Returns a zeroed word in a new region, at the first aligned address from `offset` on. */
static struct span word_new(const struct endpoint *owner, size_t offset)
{
    uint8_t *bytes = memory_new(owner->options.memory, REGION_SIZE);
    struct region region = region_register(owner->pd, bytes, REGION_SIZE, ATOMIC_ACCESS);
    struct span word = span_of(region, offset + -(uintptr_t)bytes % WORD, WORD);

    memset(word.bytes, 0, WORD);
    return word;
}

static uint64_t value_of(struct span word)
{
    uint64_t value;

    memcpy(&value, word.bytes, WORD);
    return value;
}

static struct span result(const struct endpoint *endpoint, size_t index)
{
    return span_of(endpoint->buffer, index * WORD, WORD);
}

static uint64_t run(const struct pair *pair, enum ibv_wr_opcode opcode, struct span word,
                    uint64_t compare_add, uint64_t swap)
{
    post_atomic(&pair->a, opcode, result(&pair->a, 0), word, compare_add, swap);

    struct ibv_wc completion = expect_completion(&pair->a, opcode, IBV_WC_SUCCESS);
    assert_int_equal(completion.opcode, opcode == ADD ? IBV_WC_FETCH_ADD : IBV_WC_COMP_SWAP);
    assert_int_equal(completion.byte_len, WORD);
    return value_of(result(&pair->a, 0));
}

static void each_returns_what_was_there(void)
{
    struct pair pair = atomic_pair();

    for (size_t offset = 0; offset < REGION_SIZE; offset += REGION_SIZE / 2) {
        struct span word = word_new(&pair.b, offset);

        assert_int_equal(run(&pair, ADD, word, UINT64_MAX, 0), 0);
        assert_int_equal(run(&pair, ADD, word, 8, 0), UINT64_MAX);
        assert_int_equal(run(&pair, SWAP, word, 6, 1), 7);
        assert_int_equal(value_of(word), 7);
        assert_int_equal(run(&pair, SWAP, word, 7, UINT64_C(1) << 40), 7);
        assert_int_equal(value_of(word), UINT64_C(1) << 40);
        expect_bytes(word.bytes + WORD, WORD, GUARD_BYTE);
    }
    expect_untouched_around(pair.a.buffer, result(&pair.a, 0));
}

static void additions_of_many_qps_each_see_another_value(void)
{
    enum {
        QPS = 4,
        EACH = 50,
        ALL = QPS * EACH
    };
    struct pair pair = atomic_pair();
    struct span word = word_new(&pair.b, REGION_SIZE / 2);
    struct pair pairs[QPS];
    bool seen[ALL] = {false};

    for (size_t i = 0; i < QPS; i++)
        pairs[i] = pair_sibling(&pair);
    for (size_t i = 0; i < ALL; i++)
        post_atomic(&pairs[i % QPS].a, ADD, result(&pair.a, i), word, 1, 0);
    for (size_t i = 0; i < ALL; i++)
        expect_status(next_completion(pair.a.cq), IBV_WC_SUCCESS);
    assert_int_equal(value_of(word), ALL);
    for (size_t i = 0; i < ALL; i++) {
        uint64_t value = value_of(result(&pair.a, i));

        assert_true(value < ALL && !seen[value]);
        seen[value] = true;
    }
}

static void additions_through_two_contexts_and_by_the_program_all_count(void)
{
    enum {
        ROUNDS = 300
    };
    struct pair first = atomic_pair(), second = atomic_pair();
    struct span word = word_new(&first.b, REGION_SIZE / 2);
    struct span same = span_all(region_register(second.b.pd, word.bytes, WORD, ATOMIC_ACCESS));

    for (int i = 0; i < ROUNDS; i++) {
        post_atomic(&first.a, ADD, result(&first.a, 0), word, 1, 0);
        post_atomic(&second.a, ADD, result(&second.a, 0), same, 1, 0);
        expect_success(&first.a, ADD);
        __atomic_fetch_add((uint64_t *)word.bytes, 1, __ATOMIC_SEQ_CST);
        expect_success(&second.a, ADD);
    }
    assert_int_equal(value_of(word), 3 * ROUNDS);
}

static void atomic_keeps_its_place_between_a_write_and_a_read(void)
{
    struct pair pair = atomic_pair();
    struct span word = word_new(&pair.b, REGION_SIZE / 2);

    for (uint64_t value = 100; value < 2000; value += 100) {
        memcpy(result(&pair.a, 0).bytes, &value, WORD);
        post(&pair.a, 1, IBV_WR_RDMA_WRITE, result(&pair.a, 0), word);
        post_atomic(&pair.a, ADD, result(&pair.a, 1), word, 5, 0);
        post(&pair.a, 2, IBV_WR_RDMA_READ, result(&pair.a, 2), word);
        expect_success(&pair.a, 1);
        expect_success(&pair.a, ADD);
        expect_success(&pair.a, 2);
        assert_int_equal(value_of(result(&pair.a, 1)), value);
        assert_int_equal(value_of(result(&pair.a, 2)), value + 5);
    }
}

static void qps_that_go_in_mid_atomic_hold_up_no_other(void)
{
    stage_all_memory();

    struct options options = default_options();

    options.qp_access = ATOMIC_ACCESS;
    options.peer_memory = MEMORY_SHARED;

    struct pair pair = pair_open(options);
    struct span word = word_new(&pair.b, 0);
    for (int round = 0; round < 20; round++) {
        struct pair doomed = pair_sibling(&pair);

        for (size_t i = 0; i < 32; i++)
            post_atomic(&doomed.a, ADD, result(&pair.a, 1), word, 1, 0);
        release(doomed.a.qp);
        /* Atomics that are already on the wire would otherwise still be executed. */
        if (is_across_wire())
            release(doomed.b.qp);

        uint64_t before = run(&pair, ADD, word, 1, 0);
        assert_int_equal(value_of(word), before + 1);
    }
}

#define QUEUED_QPS 3

static struct endpoint short_timeout_endpoint(void)
{
    struct options options = default_options();

    options.qp_access = ATOMIC_ACCESS;
    options.memory = MEMORY_SHARED;
    options.timeout = 10;

    struct endpoint endpoint = endpoint_open(options);
    endpoint.buffer =
        region_register(endpoint.pd, endpoint.buffer.bytes, endpoint.buffer.size, ATOMIC_ACCESS);
    return endpoint;
}

static void offer_a_word(int socket, void *unused)
{
    struct endpoint owner = short_timeout_endpoint();

    (void)unused;
    for (int i = 0; i < QUEUED_QPS; i++) {
        owner = endpoint_sibling(&owner);
        endpoint_connect_over(&owner, socket);
    }
    pause();
}

static void atomics_that_queue_for_a_process_fail_when_it_dies(void)
{
    stage_all_memory();

    struct child child = child_start(offer_a_word, NULL);
    struct endpoint requesters[QUEUED_QPS] = {short_timeout_endpoint()};
    struct region remote;

    for (int i = 0; i < QUEUED_QPS; i++) {
        requesters[i] = endpoint_sibling(&requesters[0]);
        remote = endpoint_connect_over(&requesters[i], child.socket);
    }
    child_stop(child);
    for (int i = 0; i < QUEUED_QPS; i++)
        post_atomic(&requesters[i], ADD, result(requesters, i), span_of(remote, 0, WORD), 1, 0);
    clock_sleep(QUIET_NS);
    child_kill(child);
    for (int i = 0; i < QUEUED_QPS; i++)
        expect_status(next_completion(requesters[0].cq), IBV_WC_RETRY_EXC_ERR);
}

static void expect_refusal(const struct pair *pair, struct span word, enum ibv_wc_status status,
                           enum ibv_event_type event)
{
    uint64_t before = value_of(word);

    post_atomic(&pair->a, ADD, result(&pair->a, 0), word, 1, 0);
    expect_completion(&pair->a, ADD, status);
    expect_async_event(pair->b.context, event, pair->b.qp);
    assert_int_equal(value_of(word), before);
    expect_untouched(pair->a.buffer);
}

static void misaligned_word_is_an_invalid_request(void)
{
    struct pair pair = atomic_pair();
    struct span word = word_new(&pair.b, 0);

    word.sge.addr += WORD / 2;
    expect_refusal(&pair, word, IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
}

static void aligned_iova_of_misaligned_memory_is_an_invalid_request(void)
{
    struct pair pair = atomic_pair();
    uint8_t *bytes = memory_new(MEMORY_ALIGNED, REGION_SIZE) + 1;
    struct region region =
        region_adopt(ibv_reg_mr_iova(pair.b.pd, bytes, WORD, 0, ATOMIC_ACCESS), 0);

    expect_refusal(&pair, span_all(region), IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
}

static void region_must_allow_atomics(void)
{
    struct pair pair = atomic_pair();

    expect_refusal(&pair, result(&pair.b, 0), IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);
}

static void qp_must_allow_atomics(void)
{
    struct pair pair = pair_open(default_options());

    expect_refusal(&pair, word_new(&pair.b, 0), IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
}

static void bad_room_for_the_result_changes_nothing(void)
{
    struct pair pair = atomic_pair(), other = pair_sibling(&pair);
    struct span word = word_new(&pair.b, 0), room = result(&pair.a, 0);

    room.sge.lkey++;
    post_atomic(&pair.a, ADD, room, word, 1, 0);
    expect_completion(&pair.a, ADD, IBV_WC_LOC_PROT_ERR);
    post_atomic(&other.a, ADD, span_of(pair.a.buffer, 0, WORD - 1), word, 1, 0);
    expect_completion(&other.a, ADD, IBV_WC_LOC_LEN_ERR);
    assert_int_equal(value_of(word), 0);
}

static void word_that_cannot_be_reached_fails_the_request_and_not_its_owner(void)
{
    stage_all_memory();

    struct pair pair = atomic_pair();
    uint8_t *bytes = memory_map(page_size(), MAP_SHARED | MAP_ANONYMOUS, -1);
    struct region region = region_register(pair.b.pd, bytes, WORD, ATOMIC_ACCESS);

    assert_int_equal(mprotect(bytes, page_size(), PROT_NONE), 0);
    post_atomic(&pair.a, ADD, result(&pair.a, 0), span_all(region), 1, 0);
    expect_completion(&pair.a, ADD, IBV_WC_REM_ACCESS_ERR);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(qps_that_go_in_mid_atomic_hold_up_no_other),
        TEST(atomics_that_queue_for_a_process_fail_when_it_dies),
        TEST(misaligned_word_is_an_invalid_request),
        TEST(aligned_iova_of_misaligned_memory_is_an_invalid_request),
        TEST(region_must_allow_atomics),
        TEST(qp_must_allow_atomics),
        TEST(bad_room_for_the_result_changes_nothing),
        TEST(word_that_cannot_be_reached_fails_the_request_and_not_its_owner),
    };
    const struct test over_memory[] = {
        TEST(each_returns_what_was_there),
        TEST(additions_of_many_qps_each_see_another_value),
        TEST(additions_through_two_contexts_and_by_the_program_all_count),
        TEST(atomic_keeps_its_place_between_a_write_and_a_read),
    };

    harness_init(argc, argv);

    bool passed = harness_run(tests, ARRAY_SIZE(tests), NULL);
    return !(run_over_memory_kinds(over_memory, ARRAY_SIZE(over_memory)) && passed);
}
