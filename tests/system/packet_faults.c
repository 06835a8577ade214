/*
 * Checks the packet faults of `fairverbs fault`, on one host or two. The program injects the faults
 * into its own tenant.
 */
#include "system/inject_fault.h"
#include "verbs/fixture/datagram.h"

#define BURST 5

/* Sends datagrams 1 to BURST in one list, and expects those in `ids` to arrive, in that order. */
static void expect_arrivals(const struct pair *pair, const uint32_t *ids, size_t count)
{
    const struct endpoint *sender = &pair->a, *receiver = &pair->b;
    struct destination to = destination_of(sender, receiver);
    struct ibv_send_wr requests[BURST];
    struct span payloads[BURST];

    for (size_t i = 0; i <= count; i++)
        post_receive(receiver, i, datagram_slot(receiver, i));
    for (size_t i = 0; i < BURST; i++) {
        payloads[i] = span_of(sender->buffer, i * DATAGRAM_SIZE, DATAGRAM_SIZE);
        span_fill(payloads[i], i + 1);
        requests[i] = datagram(i, IBV_WR_SEND, &payloads[i], to);
    }
    link_requests(requests, BURST);
    post_list(sender, requests);
    for (size_t i = 0; i < BURST; i++)
        expect_success(sender, i);
    for (size_t i = 0; i < count; i++)
        expect_datagram(receiver, i, ids[i]);
    expect_no_completion(receiver->cq);
}

/*
 * Tests both directions. With two hosts, the fault applies first to the packets that the tenant
 * sends, and then to the packets that it receives.
 */
static void expect_of_datagrams(const char *fault, const uint32_t *ids, size_t count)
{
    for (int turn = 0; turn < 2; turn++) {
        struct pair pair = pair_open(datagram_options());

        inject_fault("%s", fault);
        expect_arrivals(turn ? &(struct pair){pair.b, pair.a} : &pair, ids, count);
    }
}

static void nth_datagram_is_lost(void)
{
    expect_of_datagrams("loss --nth 2", (uint32_t[]){1, 3, 4, 5}, 4);
}

static void nth_datagram_comes_twice(void)
{
    expect_of_datagrams("duplicate --nth 3", (uint32_t[]){1, 2, 3, 3, 4, 5}, 6);
}

static void nth_datagram_is_overtaken(void)
{
    expect_of_datagrams("reorder --nth 2", (uint32_t[]){1, 3, 2, 4, 5}, 5);
}

static void datagram_that_none_overtakes_still_comes(void)
{
    expect_of_datagrams("reorder --nth 5", (uint32_t[]){1, 2, 3, 4, 5}, 5);
}

static void unreliable_connection_loses_one_message_and_goes_on(void)
{
    struct options options = default_options();

    options.transport = IBV_QPT_UC;

    struct pair pair = pair_open(options);
    inject_fault("loss");
    post_receive(&pair.b, 1, span_all(pair.b.buffer));
    for (uint64_t size = 10; size <= 20; size += 10) {
        post(&pair.a, size, IBV_WR_SEND, span_of(pair.a.buffer, 0, size), NO_SPAN);
        expect_success(&pair.a, size);
    }
    expect_received(&pair.b, 1, IBV_WR_SEND, 20);
}

static struct pair open_persistent_pair(uint8_t timeout)
{
    struct options options = default_options();

    options.timeout = timeout;
    options.retry_count = 7;
    options.qp_access |= IBV_ACCESS_REMOTE_ATOMIC;
    return pair_open(options);
}

static void reliable_connection_hides_all_three_and_no_atomic_runs_twice(void)
{
    enum {
        ROUNDS = 40
    };
    struct pair pair = open_persistent_pair(14);
    struct span word = atomic_word_new(&pair.b), result = span_of(pair.a.buffer, 0, 8);
    uint64_t sum = 0;

    inject_fault("loss --probability 0.05 --seed 1");
    inject_fault("duplicate --probability 0.2 --seed 2");
    inject_fault("reorder --probability 0.2 --seed 3");
    for (int i = 0; i < ROUNDS / 4; i++)
        expect_working(&pair);
    memcpy(word.bytes, &sum, sizeof(sum));
    for (int i = 0; i < ROUNDS; i++) {
        post_atomic(&pair.a, IBV_WR_ATOMIC_FETCH_AND_ADD, result, word, 1, 0);
        expect_success(&pair.a, IBV_WR_ATOMIC_FETCH_AND_ADD);
        memcpy(&sum, result.bytes, sizeof(sum));
        assert_int_equal(sum, i);
    }
    inject_fault("clear");
}

static void retries_run_out_when_all_is_lost(void)
{
    struct pair pair = open_persistent_pair(8);

    inject_fault("loss --probability 1");
    post(&pair.a, 1, IBV_WR_RDMA_WRITE, span_of(pair.a.buffer, 0, 16),
         span_of(pair.b.buffer, 0, 16));
    expect_completion(&pair.a, 1, IBV_WC_RETRY_EXC_ERR);
    expect_untouched(pair.b.buffer);
    inject_fault("clear");
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(nth_datagram_is_lost),
        TEST(nth_datagram_comes_twice),
        TEST(nth_datagram_is_overtaken),
        TEST(datagram_that_none_overtakes_still_comes),
        TEST(unreliable_connection_loses_one_message_and_goes_on),
        TEST(reliable_connection_hides_all_three_and_no_atomic_runs_twice),
        TEST(retries_run_out_when_all_is_lost),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
