/* XRC: domains, SRQs, and send and receive QPs, also when several processes share them. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fixture/traffic.h"

#define DEPTH 8
#define SLOT_SIZE (100 * KIB)
#define NO_FILE (-1)

/* A context of the receiving side, with one SRQ in a domain. `end.qp` is a receive QP's handle. */
struct target {
    struct endpoint end;
    struct ibv_xrcd *domain;
    struct ibv_srq *srq;
    uint32_t srq_number;
};

static int close_domain(void *domain)
{
    return ibv_close_xrcd(domain);
}

static int file_new(void)
{
    int fd = memfd_create("xrc-domain", 0);

    assert_true(fd >= 0);
    return fd;
}

static struct ibv_xrcd *try_domain(struct ibv_context *context, int fd, int flags)
{
    return ibv_open_xrcd(
        context,
        &(struct ibv_xrcd_init_attr){IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd, flags});
}

static struct ibv_qp *try_create(struct ibv_xrcd *domain)
{
    struct ibv_qp_init_attr_ex attributes = {
        .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = domain};

    return ibv_create_qp_ex(domain->context, &attributes);
}

static struct ibv_qp *try_open(struct ibv_xrcd *domain, uint32_t number)
{
    struct ibv_qp_open_attr attributes = {
        .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
        .qp_num = number,
        .xrcd = domain,
        .qp_type = IBV_QPT_XRC_RECV,
    };

    return ibv_open_qp(domain->context, &attributes);
}

static void expect_refused(const void *object, int error)
{
    assert_null(object);
    assert_int_equal(errno, error);
}

static struct options xrc_options(void)
{
    struct options options = default_options();

    options.buffer_size = DEPTH * SLOT_SIZE;
    options.qp_access |= IBV_ACCESS_REMOTE_ATOMIC;
    return options;
}

/* The context has no QP, so it is reached only through its SRQ. */
static struct target target_open_at(enum side side, int fd)
{
    struct target target = {.end = endpoint_open_at(side, peer_options(xrc_options()))};

    release(target.end.qp);
    target.domain = own(try_domain(target.end.context, fd, O_CREAT), close_domain);

    struct ibv_srq_init_attr_ex attributes = {
        .attr = {.max_wr = DEPTH, .max_sge = 1},
        .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD |
                     IBV_SRQ_INIT_ATTR_CQ,
        .srq_type = IBV_SRQT_XRC,
        .pd = target.end.pd,
        .xrcd = target.domain,
        .cq = target.end.cq,
    };
    target.srq = own(ibv_create_srq_ex(target.end.context, &attributes), destroy_srq);
    assert_int_equal(ibv_get_srq_num(target.srq, &target.srq_number), 0);
    return target;
}

static struct target target_open(int fd)
{
    return target_open_at(SIDE_FAR, fd);
}

static struct endpoint sender_open(struct options options)
{
    struct endpoint sender = endpoint_open(options);
    struct ibv_qp_init_attr_ex attributes = {
        .send_cq = sender.cq,
        .cap = {.max_send_wr = 4 * DEPTH, .max_send_sge = 2, .max_inline_data = MAX_INLINE_SIZE},
        .qp_type = IBV_QPT_XRC_SEND,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = sender.pd,
        .send_ops_flags = IBV_QP_EX_WITH_SEND,
    };

    sender.qp = own(ibv_create_qp_ex(sender.context, &attributes), destroy_qp);
    return sender;
}

/* Gives the target a new receive QP, which stays in RTR, and returns a sender that is connected. */
static struct endpoint connect_with(struct target *target, struct options options)
{
    struct endpoint sender = sender_open(options);

    target->end.qp = own(try_create(target->domain), destroy_qp);
    endpoint_advance(&target->end, endpoint_address(&sender), IBV_QPS_RTR);
    endpoint_advance(&sender, endpoint_address(&target->end), IBV_QPS_RTS);
    return sender;
}

static struct endpoint connect_to(struct target *target)
{
    return connect_with(target, xrc_options());
}

static struct span slot(const struct endpoint *endpoint, size_t index)
{
    return span_of(endpoint->buffer, index % DEPTH * SLOT_SIZE, SLOT_SIZE);
}

static void post_room(const struct target *target, uint64_t id)
{
    struct span room = slot(&target->end, id);
    struct ibv_recv_wr request = {.wr_id = id, .sg_list = &room.sge, .num_sge = 1}, *refused;

    assert_int_equal(ibv_post_srq_recv(target->srq, &request, &refused), 0);
}

static void post_to(const struct endpoint *sender, uint32_t srq_number, uint64_t id,
                    enum ibv_wr_opcode opcode, struct span local, struct span remote)
{
    struct ibv_send_wr request = work_request(id, opcode, &local, remote);

    request.qp_type.xrc.remote_srqn = srq_number;
    post_list(sender, &request);
}

static void send_slot(const struct endpoint *sender, uint32_t srq_number, uint64_t id)
{
    span_fill(slot(sender, id), id);
    post_to(sender, srq_number, id, IBV_WR_SEND, slot(sender, id), NO_SPAN);
}

static void expect_slot(const struct target *target, uint64_t id, uint32_t qp_number)
{
    struct ibv_wc completion = next_completion(target->end.cq);

    expect_status(completion, IBV_WC_SUCCESS);
    assert_int_equal(completion.wr_id, id);
    assert_int_equal(completion.qp_num, qp_number);
    assert_int_equal(completion.byte_len, SLOT_SIZE);
    expect_span(slot(&target->end, id), id);
}

static void expect_reached(const struct endpoint *sender, const struct target *target,
                           uint32_t qp_number, uint64_t id)
{
    post_room(target, id);
    send_slot(sender, target->srq_number, id);
    expect_slot(target, id, qp_number);
    expect_success(sender, id);
}

static void one_connection_reaches_the_srqs_of_several_contexts(void)
{
    int fd = file_new();
    struct target targets[] = {target_open(fd), target_open(fd), target_open(fd)};
    struct endpoint sender = connect_to(&targets[0]);

    for (uint64_t first = 0; first < UINT64_C(3) * DEPTH; first += DEPTH) {
        for (uint64_t id = first; id < first + DEPTH; id++) {
            post_room(&targets[id % 3], id);
            send_slot(&sender, targets[id % 3].srq_number, id);
        }
        for (uint64_t id = first; id < first + DEPTH; id++) {
            expect_success(&sender, id);
            expect_slot(&targets[id % 3], id, targets[0].end.qp->qp_num);
        }
    }
}

static void writes_reads_and_atomics_use_the_pd_of_their_srq(void)
{
    int fd = file_new();
    struct target targets[] = {target_open(fd), target_open(fd)};
    struct endpoint sender = connect_to(&targets[0]);
    struct span word = atomic_word_new(&targets[1].end), result = span_of(sender.buffer, 0, 8);
    struct ibv_send_wr add = work_request(9, IBV_WR_ATOMIC_FETCH_AND_ADD, &result, NO_SPAN);

    for (uint64_t id = 0; id < 4; id++) {
        const struct target *target = &targets[id % 2];

        span_fill(slot(&sender, id), id);
        post_to(&sender, target->srq_number, id, IBV_WR_RDMA_WRITE, slot(&sender, id),
                slot(&target->end, id));
    }
    for (uint64_t id = 4; id < 8; id++) {
        const struct target *target = &targets[id % 2];

        post_to(&sender, target->srq_number, id, IBV_WR_RDMA_READ, slot(&sender, id),
                slot(&target->end, id - 4));
    }
    for (uint64_t id = 0; id < 8; id++)
        expect_success(&sender, id);
    for (uint64_t id = 0; id < 4; id++) {
        expect_span(slot(&targets[id % 2].end, id), id);
        expect_span(slot(&sender, id + 4), id);
    }

    *(uint64_t *)word.bytes = 40;
    add.wr.atomic.remote_addr = word.sge.addr;
    add.wr.atomic.rkey = word.rkey;
    add.wr.atomic.compare_add = 2;
    add.qp_type.xrc.remote_srqn = targets[1].srq_number;
    post_list(&sender, &add);
    expect_success(&sender, 9);
    assert_memory_equal(result.bytes, &(uint64_t){40}, 8);
    assert_int_equal(*(uint64_t *)word.bytes, 42);
}

static void builders_and_immediates_work(void)
{
    struct target target = target_open(NO_FILE);
    struct endpoint sender = connect_to(&target);
    struct ibv_qp_ex *builder = ibv_qp_to_qp_ex(sender.qp);

    post_room(&target, 0);
    post_room(&target, 1);
    ibv_wr_start(builder);
    builder->wr_id = 0;
    builder->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_send(builder);
    ibv_wr_set_xrc_srqn(builder, target.srq_number);
    ibv_wr_set_inline_data(builder, "hello", 6);
    assert_int_equal(ibv_wr_complete(builder), 0);
    post_to(&sender, target.srq_number, 1, IBV_WR_RDMA_WRITE_WITH_IMM, slot(&sender, 1),
            slot(&target.end, 1));
    expect_received(&target.end, 0, IBV_WR_SEND, 6);
    assert_string_equal((char *)target.end.buffer.bytes, "hello");
    expect_received(&target.end, 1, IBV_WR_RDMA_WRITE_WITH_IMM, SLOT_SIZE);
}

static void key_of_another_srqs_pd_is_refused(void)
{
    int fd = file_new();
    struct target owner = target_open(fd), other = target_open(fd);
    struct endpoint sender = connect_to(&owner);

    span_fill(slot(&sender, 0), 1);
    post_to(&sender, other.srq_number, 1, IBV_WR_RDMA_WRITE, slot(&sender, 0), slot(&owner.end, 0));
    expect_completion(&sender, 1, IBV_WC_REM_ACCESS_ERR);
    expect_untouched(owner.end.buffer);
}

static void deregistered_key_stops_working_in_a_context_without_a_qp(void)
{
    int fd = file_new();
    struct target owner = target_open(fd), other = target_open(fd);
    struct endpoint sender = connect_to(&owner);
    /* The buffer's own region keeps the pages mapped, so only the key goes. */
    struct region second =
        region_register(other.end.pd, other.end.buffer.bytes, other.end.buffer.size, FULL_ACCESS);
    struct span remote = span_of(second, 0, SLOT_SIZE);

    /* Repeated use gets the region mapped, and its translation cached. */
    for (int i = 0; i < 200; i++) {
        post_to(&sender, other.srq_number, 1, IBV_WR_RDMA_WRITE, slot(&sender, 0), remote);
        expect_success(&sender, 1);
    }
    release(second.mr);
    span_fill(slot(&sender, 0), 1);
    post_to(&sender, other.srq_number, 2, IBV_WR_RDMA_WRITE, slot(&sender, 0), remote);
    expect_completion(&sender, 2, IBV_WC_REM_ACCESS_ERR);
    expect_untouched(other.end.buffer);
}

static void expect_out_of_reach(struct target *owner, const struct target *outsider)
{
    struct endpoint sender = connect_to(owner);

    expect_refused(try_open(outsider->domain, owner->end.qp->qp_num), EINVAL);
    post_room(outsider, 0);
    send_slot(&sender, outsider->srq_number, 0);
    expect_completion(&sender, 0, IBV_WC_REM_INV_REQ_ERR);
    expect_no_completion(outsider->end.cq);
    expect_untouched(outsider->end.buffer);
}

static void domains_of_other_files_and_of_no_file_are_apart(void)
{
    struct target targets[] = {target_open(file_new()), target_open(file_new()),
                               target_open(NO_FILE), target_open(NO_FILE)};

    expect_out_of_reach(&targets[0], &targets[1]);
    expect_out_of_reach(&targets[2], &targets[3]);
}

static void destroyed_srq_is_refused_and_takes_its_completions_along(void)
{
    struct target target = target_open(NO_FILE);
    struct endpoint sender = connect_to(&target);

    post_room(&target, 0);
    send_slot(&sender, target.srq_number, 0);
    expect_success(&sender, 0);
    release(target.srq);
    expect_no_completion(target.end.cq);
    send_slot(&sender, target.srq_number, 1);
    expect_completion(&sender, 1, IBV_WC_REM_INV_REQ_ERR);
}

static void empty_srq_makes_a_sender_wait_or_give_up(void)
{
    struct options options = xrc_options();
    struct target target = target_open(NO_FILE);
    struct endpoint patient = connect_to(&target);

    send_slot(&patient, target.srq_number, 0);
    expect_no_completion(patient.cq);
    post_room(&target, 0);
    expect_success(&patient, 0);

    options.rnr_retry = 1;

    struct endpoint impatient = connect_with(&target, options);
    send_slot(&impatient, target.srq_number, 1);
    expect_completion(&impatient, 1, IBV_WC_RNR_RETRY_EXC_ERR);
}

static void every_holder_sees_the_qps_state_and_events(void)
{
    int fd = file_new();
    struct target creator = target_open(fd), opener = target_open(fd);
    struct endpoint sender = connect_to(&creator);
    const struct target *holders[] = {&creator, &opener};

    opener.end.qp = own(try_open(opener.domain, creator.end.qp->qp_num), destroy_qp);
    assert_int_equal(opener.end.qp->qp_num, creator.end.qp->qp_num);
    assert_int_equal(qp_state(opener.end.qp), IBV_QPS_RTR);
    endpoint_advance(&opener.end, endpoint_address(&sender), IBV_QPS_RTS);
    assert_int_equal(qp_state(creator.end.qp), IBV_QPS_RTS);

    post_to(&sender, creator.srq_number, 1, IBV_WR_RDMA_READ, slot(&sender, 0),
            slot(&opener.end, 0));
    expect_completion(&sender, 1, IBV_WC_REM_ACCESS_ERR);
    for (size_t i = 0; i < ARRAY_SIZE(holders); i++) {
        expect_async_event(holders[i]->end.context, IBV_EVENT_QP_ACCESS_ERR, holders[i]->end.qp);
        assert_int_equal(qp_state(holders[i]->end.qp), IBV_QPS_ERR);
    }
}

/* Creates and connects a receive QP in the domain of the file, and waits to be killed. */
static void create_and_wait(int socket, void *fd)
{
    struct target creator = target_open_at(SIDE_NEAR, *(int *)fd);

    creator.end.qp = own(try_create(creator.domain), destroy_qp);
    socket_send(socket, &creator.end.qp->qp_num, sizeof(uint32_t));
    endpoint_connect_over(&creator.end, socket);
    pause();
}

static void qp_outlives_its_creator_until_the_last_handle_goes(void)
{
    int fd = file_new();
    struct child creator = child_start(create_and_wait, &fd);
    struct options options = xrc_options();
    uint32_t number;

    struct target heir = target_open(fd);
    struct endpoint sender = sender_open(options);
    socket_receive(creator.socket, &number, sizeof(number));
    endpoint_connect_over(&sender, creator.socket);
    heir.end.qp = own(try_open(heir.domain, number), destroy_qp);

    /* The creator dies while messages are under way. */
    for (uint64_t id = 0; id < DEPTH; id++) {
        post_room(&heir, id);
        send_slot(&sender, heir.srq_number, id);
    }
    child_kill(creator);
    for (uint64_t id = 0; id < DEPTH; id++) {
        expect_success(&sender, id);
        expect_slot(&heir, id, number);
    }
    for (uint64_t id = DEPTH; id < UINT64_C(8) * DEPTH; id++)
        expect_reached(&sender, &heir, number, id);

    /* The daemon notices the death in its own time. */
    release(heir.end.qp);
    for (uint64_t start_ns = clock_now_ns(); (heir.end.qp = try_open(heir.domain, number));) {
        assert_int_equal(ibv_destroy_qp(heir.end.qp), 0);
        keep_waiting(start_ns, "the QP to go");
    }
    assert_int_equal(errno, EINVAL);
}

struct churn {
    int fd;
    uint32_t qp_number;
    pthread_barrier_t all_hold;
    atomic_int running;
};

/* Always holds a handle, and keeps replacing it, so the QP keeps changing its oldest holder. */
static void replace_handles(void *argument)
{
    struct churn *churn = argument;
    struct target self = target_open(churn->fd);
    struct ibv_qp *held = own(try_open(self.domain, churn->qp_number), destroy_qp);

    pthread_barrier_wait(&churn->all_hold);
    for (int i = 0; i < 100; i++) {
        struct ibv_qp *next = own(try_open(self.domain, churn->qp_number), destroy_qp);

        release(held);
        held = next;
    }
    churn->running--;
    pthread_barrier_wait(&churn->all_hold);
}

static void traffic_continues_while_holders_come_and_go(void)
{
    pthread_t threads[3];
    struct churn churn = {.fd = file_new(), .running = ARRAY_SIZE(threads)};
    struct target target = target_open(churn.fd);
    struct endpoint sender = connect_to(&target);

    churn.qp_number = target.end.qp->qp_num;
    pthread_barrier_init(&churn.all_hold, NULL, ARRAY_SIZE(threads) + 1);
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        threads[i] = thread_start(replace_handles, &churn);
    pthread_barrier_wait(&churn.all_hold);
    release(target.end.qp);
    for (uint64_t id = 0; id < DEPTH || churn.running; id++)
        expect_reached(&sender, &target, churn.qp_number, id);
    pthread_barrier_wait(&churn.all_hold);
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        thread_join(threads[i]);
}

static void open_flags_work_as_for_a_file(void)
{
    int fd = file_new();
    struct ibv_context *first = device_open(), *second = device_open();
    struct ibv_xrcd *created = own(try_domain(first, fd, O_CREAT | O_EXCL), close_domain);

    expect_refused(try_domain(second, fd, O_CREAT | O_EXCL), EINVAL);

    struct ibv_xrcd *opened = own(try_domain(second, fd, 0), close_domain);
    release(created);
    release(own(try_domain(first, fd, 0), close_domain));
    release(opened);
    expect_refused(try_domain(first, fd, 0), EAGAIN);
    close(fd);
    expect_refused(try_domain(first, fd, O_CREAT), EBADF);
    expect_refused(try_domain(first, open("/", O_PATH), O_CREAT), EBADF);
    expect_refused(ibv_open_xrcd(first, &(struct ibv_xrcd_init_attr){.fd = NO_FILE}), EINVAL);
}

static void domain_keeps_its_file_but_not_the_files_lock(void)
{
    char path[] = "/tmp/xrc-domain.XXXXXX";
    int locked = mkstemp(path), other = open(path, O_RDONLY);
    struct ibv_context *context = device_open();

    assert_int_equal(unlink(path), 0);
    assert_int_equal(flock(locked, LOCK_EX), 0);
    own(try_domain(context, locked, O_CREAT), close_domain);
    close(locked);
    for (uint64_t start_ns = clock_now_ns(); flock(other, LOCK_EX | LOCK_NB);)
        keep_waiting(start_ns, "the lock");
    own(try_domain(context, other, 0), close_domain);
}

static void objects_in_use_cannot_go_and_halves_refuse_the_other_half(void)
{
    struct target target = target_open(NO_FILE);
    struct endpoint sender = connect_to(&target);
    struct ibv_recv_wr receive = {0}, *refused;
    struct ibv_srq *plain =
        own(ibv_create_srq(sender.pd, &(struct ibv_srq_init_attr){.attr.max_wr = 1}), destroy_srq);
    uint32_t number;

    assert_int_equal(ibv_close_xrcd(target.domain), EBUSY);
    assert_int_equal(ibv_destroy_cq(target.end.cq), EBUSY);
    assert_int_equal(ibv_post_recv(sender.qp, &receive, &refused), EINVAL);
    assert_int_equal(ibv_post_recv(target.end.qp, &receive, &refused), EINVAL);
    expect_post_refused(&target.end, (struct ibv_send_wr){.opcode = IBV_WR_SEND}, EINVAL);
    assert_int_not_equal(ibv_get_srq_num(plain, &number), 0);
    expect_refused(try_open(target.domain, sender.qp->qp_num), EINVAL);
    expect_reached(&sender, &target, target.end.qp->qp_num, 0);

    release(target.srq);
    assert_int_equal(ibv_close_xrcd(target.domain), EBUSY);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(builders_and_immediates_work),
        TEST(key_of_another_srqs_pd_is_refused),
        TEST(deregistered_key_stops_working_in_a_context_without_a_qp),
        TEST(domains_of_other_files_and_of_no_file_are_apart),
        TEST(destroyed_srq_is_refused_and_takes_its_completions_along),
        TEST(empty_srq_makes_a_sender_wait_or_give_up),
        TEST(every_holder_sees_the_qps_state_and_events),
        TEST(qp_outlives_its_creator_until_the_last_handle_goes),
        TEST(traffic_continues_while_holders_come_and_go),
        TEST(open_flags_work_as_for_a_file),
        TEST(domain_keeps_its_file_but_not_the_files_lock),
        TEST(objects_in_use_cannot_go_and_halves_refuse_the_other_half),
    };
    const struct test over_memory[] = {
        TEST(one_connection_reaches_the_srqs_of_several_contexts),
        TEST(writes_reads_and_atomics_use_the_pd_of_their_srq),
    };

    harness_init(argc, argv);

    bool passed = harness_run(tests, ARRAY_SIZE(tests), NULL);
    return !(run_over_memory_kinds(over_memory, ARRAY_SIZE(over_memory)) && passed);
}
