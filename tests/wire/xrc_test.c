/*
 * XRC on a link that loses, repeats and reorders. One send QP reaches the SRQs of two programs,
 * while the receive QP passes from one holder to the next.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "program.h"
#include "unit/unit.h"

#define SLOT_BYTES (20 * KIB)
#define REQUESTS 400
#define TARGETS 2
#define TIMEOUT_NS (30 * SECOND)

/* The memory of each program has a word for atomics, and then two areas of slots. */
#define SLOT(area, index) (4 * KIB + ((area)*QUEUE_DEPTH + (index) % QUEUE_DEPTH) * SLOT_BYTES)

static struct program origin;
static struct test_qp sender, receiver;
static struct work works[REQUESTS];
static uint64_t originals[REQUESTS];
static int domain_file;

static struct target {
    struct program program;
    struct test_srq srq;
    uint64_t word; /* The value of the word once all atomics posted so far have run. */
    uint32_t next_received;
} targets[TARGETS];

static void open_all(uint64_t seed, bool is_local)
{
    static const uint32_t mapped_from[] = {0, MEMORY_BYTES, 32 * SLOT_BYTES};
    struct ibv_qp_attr attributes = test_qp_default_attributes();

    network_open(seed, 2, seed % 2);
    domain_file = memfd_create("domain", 0);
    program_open(&origin, &network.hosts[0], mapped_from[seed % 3]);
    for (uint32_t i = 0; i < TARGETS; i++) {
        targets[i] = (struct target){0};
        program_open(&targets[i].program, &network.hosts[!is_local],
                     mapped_from[(seed / 3 + i * seed) % 3]);
        test_srq_create(&targets[i].srq, &targets[i].program, domain_file);
    }
    attributes.path_mtu = IBV_MTU_256 + seed % 5;
    test_qp_create(&sender, &origin, IBV_QPT_XRC_SEND);
    test_qp_hold(&receiver, &targets[0].srq, 0);
    test_qp_connect(&sender, &receiver, attributes);
    test_qp_connect(&receiver, &sender, attributes);
}

static void close_all(void)
{
    program_close(&origin);
    for (uint32_t i = 0; i < TARGETS; i++) {
        assert_true(program_guards_are_intact(&targets[i].program));
        program_close(&targets[i].program);
    }
    for (uint32_t i = 0; i < TARGETS; i++) {
        const struct nic *nic = network.hosts[i].nic;
        const struct link *link = nic->links[0];

        assert_int_equal(targets[i].program.tenant.backlog.packets, 0);
        assert_int_equal(targets[i].program.tenant.objects.qps, 0);
        assert_int_equal(link->counters.corrupt_packets + link->counters.malformed_packets, 0);
        assert_true(list_is_empty(&link->hosts) && list_is_empty(&nic->xrc_domains));
    }
    close(domain_file);
    network_close();
}

static void tick(uint64_t start_ns)
{
    assert_true(network.now_ns - start_ns < TIMEOUT_NS);
    network_tick(MILLISECOND);
    program_serve_staging(&origin);
    for (uint32_t i = 0; i < TARGETS; i++) {
        if (random_below(&network.random, 4) == 0)
            program_serve_staging(&targets[i].program);
    }
}

static uint8_t byte_of(uint32_t index)
{
    return index % 255 + 1;
}

static void expect_bytes(const struct program *program, uint32_t offset, uint32_t index)
{
    for (uint32_t i = 0; i < works[index].size; i++)
        assert_int_equal(program->memory[offset + i], byte_of(index));
}

static struct target *target_of(const struct work *work)
{
    return &targets[work->srq_number == targets[1].srq.number];
}

static void post_to(struct target *target, struct work work)
{
    work.srq_number = target->srq.number;
    works[sender.sends] = work;
    test_qp_post_send(&sender, &(struct test_qp){.program = &target->program}, work);
}

static void post_random(void)
{
    static const int opcodes[] = {
        IBV_WR_SEND, IBV_WR_SEND,         IBV_WR_RDMA_WRITE,          IBV_WR_RDMA_READ,
        WR_FLUSH,    IBV_WR_ATOMIC_WRITE, IBV_WR_ATOMIC_FETCH_AND_ADD};
    uint32_t index = sender.sends;
    struct target *target = &targets[random_below(&network.random, TARGETS)];
    struct work work = {opcodes[random_below(&network.random, ARRAY_SIZE(opcodes))], SLOT(0, index),
                        random_below(&network.random, SLOT_BYTES), SLOT(0, index),
                        .operands = {index, index}};

    if (work.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || work.opcode == IBV_WR_ATOMIC_WRITE) {
        work.size = sizeof(uint64_t);
        work.remote_offset = 0;
        originals[index] = target->word;
        target->word = index + (work.opcode == IBV_WR_ATOMIC_WRITE ? 0 : target->word);
    } else {
        memset((work.opcode == IBV_WR_RDMA_READ ? target->program.memory : origin.memory) +
                   work.offset,
               byte_of(index), work.size);
    }
    post_to(target, work);
}

static void check_sent(const struct cqe *completion)
{
    uint32_t index = sender.polled_sends - 1;
    const struct work *work = &works[index];

    assert_int_equal(completion->status, IBV_WC_SUCCESS);
    assert_int_equal(completion->wr_id, index);
    if (work->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
        assert_int_equal(*(uint64_t *)(origin.memory + work->offset), originals[index]);
    else if (work->opcode == IBV_WR_RDMA_READ)
        expect_bytes(&origin, work->offset, index);
    else if (work->opcode == IBV_WR_RDMA_WRITE)
        expect_bytes(&target_of(work)->program, work->remote_offset, index);
}

/* Moves `next_received` to the target's next SEND, and returns whether there is one. */
static bool find_send(struct target *target)
{
    while (target->next_received < sender.sends &&
           (works[target->next_received].opcode != IBV_WR_SEND ||
            target_of(&works[target->next_received]) != target))
        target->next_received++;
    return target->next_received < sender.sends;
}

/* Receives are posted late, so that RNR NAKs mix with the other events. */
static void serve(struct target *target)
{
    struct test_srq *srq = &target->srq;
    const struct cqe *completion;

    while ((completion = test_srq_poll(srq))) {
        assert_true(find_send(target));
        assert_int_equal(completion->status, IBV_WC_SUCCESS);
        assert_int_equal(completion->qp_handle, XRC_HANDLE_OFFSET + srq->handle);
        assert_int_equal(completion->qp_number, receiver.number);
        assert_int_equal(completion->size, works[target->next_received].size);
        expect_bytes(&target->program, SLOT(1, completion->wr_id), target->next_received++);
    }
    if (srq->receives - srq->polled_receives < 2 && random_below(&network.random, 8) == 0)
        test_srq_post(srq, SLOT(1, srq->receives), SLOT_BYTES);
}

/* A new program takes the QP over, and the previous one closes with everything that it owns. */
static void pass_on(struct program *previous, struct program *next)
{
    struct test_srq srq;
    struct test_qp old = receiver;

    program_open(next, targets[0].program.host, 0);
    test_srq_create(&srq, next, domain_file);
    test_qp_hold(&receiver, &srq, old.number);
    if (old.program == previous) {
        program_close(previous);
        assert_int_equal(previous->tenant.backlog.packets + previous->tenant.queued_jobs, 0);
    } else {
        test_qp_destroy(&old);
    }
    assert_ptr_equal(receiver.qp->context, next->context);
}

static void run_random(uint64_t seed, bool is_local)
{
    static const uint32_t per_mille[] = {0, 10, 50, 100};
    static struct program holders[2];
    const struct cqe *completion;
    uint32_t handovers = 0;

    open_all(seed, is_local);
    network.lost_per_mille = per_mille[random_below(&network.random, 4)];
    network.repeated_per_mille = per_mille[random_below(&network.random, 4)];
    network.delayed_per_mille = per_mille[random_below(&network.random, 4)];
    for (uint64_t start_ns = network.now_ns; sender.polled_sends < REQUESTS; tick(start_ns)) {
        while ((completion = test_qp_poll_send(&sender)))
            check_sent(completion);
        while (sender.sends < REQUESTS && test_qp_has_room(&sender))
            post_random();
        for (uint32_t i = 0; i < TARGETS; i++)
            serve(&targets[i]);
        if (handovers < sender.polled_sends / 100 && random_below(&network.random, 4) == 0) {
            pass_on(&holders[(handovers + 1) % 2], &holders[handovers % 2]);
            handovers++;
        }
    }
    assert_true(handovers >= 2);
    for (uint32_t i = 0; i < TARGETS; i++) {
        serve(&targets[i]);
        assert_false(find_send(&targets[i]));
        assert_int_equal(*(uint64_t *)targets[i].program.memory, targets[i].word);
    }
    program_close(receiver.program);
    close_all();
}

TEST(every_request_runs_once_in_its_own_srq_whatever_the_link_does)
{
    for (uint64_t seed = 1; seed <= 15; seed++)
        run_random(seed, false);
}

TEST(every_request_runs_once_in_its_own_srq_within_a_host)
{
    for (uint64_t seed = 1; seed <= 6; seed++)
        run_random(seed, true);
}

static enum ibv_wc_status await_send(void)
{
    const struct cqe *completion;

    for (uint64_t start_ns = network.now_ns; !(completion = test_qp_poll_send(&sender));)
        tick(start_ns);
    return completion->status;
}

TEST(srq_that_goes_in_the_middle_of_a_message_fails_the_message)
{
    open_all(9, false);
    test_srq_post(&targets[1].srq, 0, MEMORY_BYTES);
    post_to(&targets[1], (struct work){IBV_WR_SEND, .size = MEMORY_BYTES});
    for (uint64_t start_ns = network.now_ns; !receiver.qp->responder.offset;)
        tick(start_ns);
    test_srq_destroy(&targets[1].srq);
    assert_int_equal(await_send(), IBV_WC_REM_INV_REQ_ERR);
    assert_null(test_srq_poll(&targets[0].srq));
    close_all();
}

/* Two processes may share memory, so one may read what the other's WRITE has brought. */
TEST(message_waits_for_a_staged_write_to_another_srq)
{
    open_all(3, false);
    origin.memory[0] = 1;
    test_srq_post(&targets[1].srq, 0, 1);
    post_to(&targets[0], (struct work){IBV_WR_RDMA_WRITE, .size = 1});
    post_to(&targets[1], (struct work){IBV_WR_SEND, .size = 0});
    for (uint64_t start_ns = network.now_ns; network.now_ns - start_ns < MILLISECOND;)
        network_tick(MILLISECOND);
    assert_int_equal(targets[0].program.memory[0], 0);
    assert_null(test_srq_poll(&targets[1].srq));
    for (uint64_t start_ns = network.now_ns; !test_srq_poll(&targets[1].srq);)
        tick(start_ns);
    assert_int_equal(targets[0].program.memory[0], 1);
    close_all();
}

TEST(same_file_gives_another_account_another_domain)
{
    struct target *stranger = &targets[1];

    open_all(9, false);
    program_close(&stranger->program);
    program_open_at(&stranger->program, &network.hosts[1], (struct vport){.account = "eve"}, 0);
    test_srq_create(&stranger->srq, &stranger->program, domain_file);

    struct request open = {REQUEST_OPEN_XRC_RECEIVER, stranger->srq.xrcd,
                           .qp_number = receiver.number};
    assert_int_equal(program_try_verb(&stranger->program, open, -1).error, -EINVAL);
    origin.memory[0] = 1;
    post_to(stranger, (struct work){IBV_WR_RDMA_WRITE, .size = 1});
    assert_int_equal(await_send(), IBV_WC_REM_INV_REQ_ERR);
    assert_int_equal(stranger->program.memory[0], 0);
    close_all();
}

TEST(handles_of_one_qp_are_limited)
{
    struct test_qp holder;

    open_all(9, false);
    for (uint32_t i = 1; i < LIMIT_QP_HOLDERS; i++)
        test_qp_hold(&holder, &targets[1].srq, receiver.number);

    struct request open = {REQUEST_OPEN_XRC_RECEIVER, targets[0].srq.xrcd,
                           .qp_number = receiver.number};
    assert_int_equal(program_try_verb(&targets[0].program, open, -1).error, -ENOMEM);
    close_all();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_request_runs_once_in_its_own_srq_whatever_the_link_does),
        cmocka_unit_test(every_request_runs_once_in_its_own_srq_within_a_host),
        cmocka_unit_test(srq_that_goes_in_the_middle_of_a_message_fails_the_message),
        cmocka_unit_test(message_waits_for_a_staged_write_to_another_srq),
        cmocka_unit_test(same_file_gives_another_account_another_domain),
        cmocka_unit_test(handles_of_one_qp_are_limited),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
