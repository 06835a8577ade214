/*
 * verbs-differential DEVICE SEED ROUNDS
 *
 * Runs a random verbs program, and prints everything that the program can observe: return codes,
 * each queue's completions in order, and digests of its memory. The output depends only on the seed
 * and the device, never on timing, so it must be the same with and without the gate.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "plan.h"

#define LIFETIME_SECONDS 600
#define CONNECTIONS 4
#define CQS_PER_SIDE 3
#define LONGEST_LIST 8

/* In one round a QP either sends or receives, so its number tells which queue completed. */
struct completions {
    struct ibv_wc entries[MAX_REQUESTS];
    size_t count;
};

struct post_result {
    size_t first, count, accepted;
    int error;
};

struct connection {
    struct pair pair; /* `a` requests in this round. */
    struct plan plan;
    size_t offered; /* Requests that were posted or refused. */
    struct post_result posts[MAX_REQUESTS];
    size_t post_count;
    size_t sends_due, receives_due;
    struct completions sends, receives;
};

static const char *const scenario_names[SCENARIO_COUNT] = {
    [SCENARIO_NONE] = "plain",
    [SCENARIO_BAD_RKEY] = "bad rkey",
    [SCENARIO_OVERRUN] = "overrun",
    [SCENARIO_BAD_LKEY] = "bad lkey",
    [SCENARIO_SHORT_RECEIVE] = "short receive",
    [SCENARIO_LATE_RECEIVES] = "late receives",
    [SCENARIO_FORCED_ERROR] = "forced error",
    [SCENARIO_RESET] = "reset",
};

static struct random rng;
static struct connection connections[CONNECTIONS];
static struct ibv_cq *cqs[2][CQS_PER_SIDE];

static struct endpoint open_end(const struct endpoint *side, struct ibv_cq **side_cqs)
{
    struct endpoint end = *side;

    end.options.signal_all = random_below(&rng, 4) == 0;
    end.buffer = region_new(end.pd, random_below(&rng, MEMORY_SHARED + 1), 2 * AREA_SIZE);
    pattern_fill(end.buffer.bytes, AREA_SIZE, random_next(&rng));

    struct ibv_qp_init_attr attributes = qp_init_attributes(&end);

    attributes.send_cq = side_cqs[random_below(&rng, CQS_PER_SIDE)];
    attributes.recv_cq = side_cqs[random_below(&rng, CQS_PER_SIDE)];
    endpoint_create_qp(&end, attributes);
    return end;
}

static void open_connections(void)
{
    struct options options = default_options();

    options.queue_depth = QUEUE_DEPTH;
    options.min_rnr_timer = rnr_timer_for_backlogs();

    struct pair sides = pair_open_unconnected(options);

    for (size_t i = 0; i < CQS_PER_SIDE; i++) {
        cqs[0][i] = cq_new(&sides.a, NULL);
        cqs[1][i] = cq_new(&sides.b, NULL);
    }
    for (size_t i = 0; i < CONNECTIONS; i++) {
        connections[i].pair.a = open_end(&sides.a, cqs[0]);
        connections[i].pair.b = open_end(&sides.b, cqs[1]);
        pair_connect(&connections[i].pair);
    }
}

static void record_completion(const struct ibv_wc *completion)
{
    for (struct connection *each = connections; each < connections + CONNECTIONS; each++) {
        bool is_send = completion->qp_num == each->pair.a.qp->qp_num;
        struct completions *queue = is_send ? &each->sends : &each->receives;

        if (is_send || completion->qp_num == each->pair.b.qp->qp_num) {
            assert_true(queue->count < ARRAY_SIZE(queue->entries));
            queue->entries[queue->count++] = *completion;
            return;
        }
    }
    fail_msg("a completion names the unknown QP %u", completion->qp_num);
}

/*
 * Returns the number of completions found. It must draw no random number, because timing decides
 * how often it is called.
 */
static int poll_all(int most)
{
    struct ibv_wc completions[LONGEST_LIST];
    int total = 0;

    for (size_t i = 0; i < 2 * (size_t)CQS_PER_SIDE; i++) {
        int count = ibv_poll_cq(cqs[i % 2][i / 2], most, completions);

        assert_in_range(count, 0, most);
        for (int j = 0; j < count; j++)
            record_completion(&completions[j]);
        total += count;
    }
    return total;
}

static void await(const struct completions *queue, size_t count, const char *what)
{
    int most = 1 + (int)random_below(&rng, LONGEST_LIST);

    for (uint64_t start_ns = clock_now_ns(); queue->count < count; keep_waiting(start_ns, what)) {
        if (poll_all(most) > 0)
            start_ns = clock_now_ns();
    }
}

static void post_receives(struct connection *connection)
{
    for (size_t i = 0; i < min_u64(connection->plan.count, QUEUE_DEPTH); i++) {
        struct request *request = &connection->plan.requests[i];

        if (request->takes_receive) {
            post_receive_sges(&connection->pair.b, request->send.wr_id, request->receive_sges,
                              request->receive_sge_count);
            connection->receives_due++;
        }
    }
}

static bool will_complete(const struct connection *connection, size_t index)
{
    const struct plan *plan = &connection->plan;

    if (plan->scenario == SCENARIO_RESET)
        return false;
    return plan->scenario == SCENARIO_FORCED_ERROR || index >= plan->failing ||
           connection->pair.a.options.signal_all ||
           plan->requests[index].send.send_flags & IBV_SEND_SIGNALED;
}

/* Posts copies of the requests, and then overwrites everything that the program may reuse. */
static void post_next_list(struct connection *connection, size_t count)
{
    struct request *requests = &connection->plan.requests[connection->offered];
    struct post_result *result = &connection->posts[connection->post_count++];
    struct ibv_send_wr list[LONGEST_LIST];
    struct ibv_send_wr *refused = NULL;

    for (size_t i = 0; i < count; i++)
        list[i] = requests[i].send;
    link_requests(list, count);
    *result = (struct post_result){connection->offered, count, count, 0};
    result->error = ibv_post_send(connection->pair.a.qp, list, &refused);
    if (result->error)
        result->accepted = refused - list;
    memset(list, GUARD_BYTE, sizeof(list));
    for (size_t i = 0; i < count; i++) {
        memset(requests[i].send_sges, GUARD_BYTE, sizeof(requests[i].send_sges));
        memset(requests[i].inline_bytes, GUARD_BYTE, sizeof(requests[i].inline_bytes));
        connection->sends_due +=
            i < result->accepted && will_complete(connection, connection->offered + i);
    }
    connection->offered += count;
}

static void post_some(struct connection *connection)
{
    const struct plan *plan = &connection->plan;
    size_t end = min_u64(connection->offered + 1 + random_below(&rng, LONGEST_LIST), plan->count);
    bool fails_alone = plan_fails_alone(plan);

    if (fails_alone && connection->offered < plan->failing)
        end = min_u64(end, plan->failing);
    if (fails_alone && connection->offered == plan->failing)
        await(&connection->sends, connection->sends_due, "the requests before one that fails");
    post_next_list(connection, end - connection->offered);
}

static void start_round(struct connection *connection)
{
    if (random_below(&rng, 2))
        connection->pair = pair_reversed(&connection->pair);
    plan_draw(&connection->plan, &connection->pair, &rng);
    connection->offered = connection->post_count = 0;
    connection->sends_due = connection->receives_due = 0;
    connection->sends.count = connection->receives.count = 0;
    if (!scenario_stalls(connection->plan.scenario))
        post_receives(connection);
}

static void post_all(void)
{
    for (size_t finished = 0; finished < CONNECTIONS;) {
        struct connection *connection = &connections[random_below(&rng, CONNECTIONS)];

        if (connection->offered == connection->plan.count)
            continue;
        post_some(connection);
        finished += connection->offered == connection->plan.count;
        if (random_below(&rng, 3) == 0)
            poll_all(1 + (int)random_below(&rng, LONGEST_LIST));
    }
}

static void reconnect(struct pair *pair)
{
    qp_force(pair->a.qp, IBV_QPS_RESET);
    qp_force(pair->b.qp, IBV_QPS_RESET);
    pair->a.options.first_psn = random_below(&rng, 1 << 24);
    pair->b.options.first_psn = random_below(&rng, 1 << 24);
    pair_connect(pair);
}

static void finish_round(struct connection *connection)
{
    const struct plan *plan = &connection->plan;
    bool fails = plan->failing < plan->count;

    if (plan->scenario == SCENARIO_LATE_RECEIVES)
        post_receives(connection);
    if (plan->scenario == SCENARIO_FORCED_ERROR)
        qp_force(connection->pair.a.qp, IBV_QPS_ERR);
    await(&connection->sends, connection->sends_due, "send completions");
    if (fails)
        qp_force(connection->pair.b.qp, IBV_QPS_ERR);
    await(&connection->receives, connection->receives_due, "receive completions");
    printf(" requester's state %d\n", qp_state(connection->pair.a.qp));
    if (fails || plan->scenario >= SCENARIO_FORCED_ERROR || random_below(&rng, 8) == 0)
        reconnect(&connection->pair);
    if (plan->unspecified.bytes)
        span_wipe(plan->unspecified);
}

static void print_posts(const struct connection *connection)
{
    for (size_t i = 0; i < connection->plan.count; i++) {
        const struct request *request = &connection->plan.requests[i];
        const struct ibv_send_wr *send = &request->send;

        printf(" request %zu: id %" PRIx64 " opcode %d flags %#x, %u bytes in %d SGEs%s\n", i,
               send->wr_id, send->opcode, send->send_flags, request->size, send->num_sge,
               i == connection->plan.failing ? ", to fail" : "");
    }
    for (size_t i = 0; i < connection->post_count; i++) {
        const struct post_result *post = &connection->posts[i];

        printf(" post from %zu: %zu of %zu accepted, error %d\n", post->first, post->accepted,
               post->count, post->error);
    }
}

/* Prints the fields that are defined for each kind of completion. */
static void print_completions(const char *name, const struct completions *queue)
{
    for (const struct ibv_wc *each = queue->entries; each < queue->entries + queue->count; each++) {
        printf(" %s %" PRIx64 ": %s", name, each->wr_id, ibv_wc_status_str(each->status));
        if (each->status == IBV_WC_SUCCESS) {
            printf(", opcode %d", each->opcode);
            if (each->opcode & IBV_WC_RECV || each->opcode == IBV_WC_RDMA_READ)
                printf(", %u bytes", each->byte_len);
            if (each->opcode & IBV_WC_RECV && each->wc_flags & IBV_WC_WITH_IMM)
                printf(", immediate %x", each->imm_data);
        }
        putchar('\n');
    }
}

static uint64_t digest(const uint8_t *area)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < AREA_SIZE; i += sizeof(sum)) {
        uint64_t word;

        memcpy(&word, area + i, sizeof(word));
        sum = (sum ^ word ^ sum >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return sum;
}

static void print_digests(const char *name, const struct pair *pair, size_t offset)
{
    printf(" %s: requester's %016" PRIx64 ", responder's %016" PRIx64 "\n", name,
           digest(pair->a.buffer.bytes + offset), digest(pair->b.buffer.bytes + offset));
}

static void run_round(uint64_t round)
{
    for (size_t i = 0; i < CONNECTIONS; i++)
        start_round(&connections[i]);
    post_all();
    for (size_t i = 0; i < CONNECTIONS; i++) {
        struct connection *connection = &connections[i];

        printf("round %" PRIu64 ", connection %zu: %s\n", round, i,
               scenario_names[connection->plan.scenario]);
        print_posts(connection);
        finish_round(connection);
        print_completions("sent", &connection->sends);
        print_completions("received", &connection->receives);
        print_digests("sinks", &connection->pair, AREA_SIZE);
        assert_int_equal(connection->sends.count, connection->sends_due);
        assert_int_equal(connection->receives.count, connection->receives_due);
    }
    clock_sleep(QUIET_NS / 10);
    assert_int_equal(poll_all(1), 0);
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fprintf(stderr, "usage: %s DEVICE SEED ROUNDS\n", argv[0]);
        return EXIT_FAILURE;
    }
    alarm(LIFETIME_SECONDS);
    setlinebuf(stdout); /* A failed assertion aborts. */
    harness_init_for(argv[1]);
    rng.state = strtoull(argv[2], NULL, 10);
    open_connections();
    for (uint64_t round = 0; round < strtoull(argv[3], NULL, 10); round++)
        run_round(round);
    for (size_t i = 0; i < CONNECTIONS; i++) {
        print_digests("sources", &connections[i].pair, 0);
        expect_untouched_around(connections[i].pair.a.buffer,
                                span_all(connections[i].pair.a.buffer));
        expect_untouched_around(connections[i].pair.b.buffer,
                                span_all(connections[i].pair.b.buffer));
    }
    return EXIT_SUCCESS;
}
