/*
 * A libFuzzer target for the memory that a tenant shares with the engine. A hostile tenant connects
 * each of its QPs to itself or, on XRC, to its own receive QP, and overwrites its rings and pages
 * between the engine's steps. It even knows its neighbour's key and SRQ number. The neighbour's
 * memory must not change, and the neighbour's requests must complete.
 */
#include "fuzz_input.h"
#include "program.h"
#include "services/require.h"

#define TRANSPORTS 4
#define SPAN_BYTES (64 * KIB)
#define SPAN_START (MEMORY_BYTES - SPAN_BYTES)

static struct program hostile, neighbour;
static struct test_qp qps[TRANSPORTS], neighbour_qp, xrc_receiver;
static struct test_srq xrc_srq, neighbour_srq;
static struct srq_memory srq;
static uint32_t shared_receives;
static struct reply windows[2];
/* Once this is set, the tenant executes no more bounce requests. */
static bool has_corrupted_staging;

static uint32_t take_key(struct input *input)
{
    const uint32_t keys[] = {hostile.key, neighbour.key, windows[0].number, windows[1].number};
    uint32_t code = take(input, 1);

    return keys[code % 4] ^ code / 64;
}

static void post(struct input *input, struct test_qp *local)
{
    const struct ring *ring = &local->qp->memory.send;
    struct send_wqe *wqe = ring_entry(ring, local->sends);
    uint32_t code = take(input, 1);
    struct work work = {take(input, 1) % 16, SPAN_START + take(input, 1) * 256,
                        .remote_offset = SPAN_START + take(input, 1) * 256};

    work.size = verb_is_atomic(work.opcode) ? sizeof(uint64_t) : take(input, 1) << code / 32;
    work.srq_number = code % 8 ? xrc_srq.number : neighbour_srq.number;
    test_qp_post_send(local, local, work);
    if (opcodes_include(KEY_OPCODES, work.opcode) || code & 16) {
        wqe->rkey = take_key(input);
        wqe->immediate = take_key(input);
    }
    if (work.opcode == IBV_WR_BIND_MW) {
        wqe->count = 0;
        *send_wqe_trailer(ring, wqe, struct binding) = (struct binding){work.size, REMOTE_ACCESS};
    }
    mutate(input, wqe, ring->stride);
}

static void post_receive(struct input *input, struct test_qp *local)
{
    bool is_xrc = local->qp->type == IBV_QPT_XRC_SEND;
    const struct ring *ring = is_xrc           ? &xrc_srq.memory.ring
                              : local->qp->srq ? &srq.ring
                                               : &local->qp->memory.receive;
    uint32_t index = is_xrc           ? xrc_srq.receives++
                     : local->qp->srq ? shared_receives++
                                      : local->receives++;
    struct recv_wqe *wqe = ring_entry(ring, index);

    wqe->count = 1;
    *(struct ibv_sge *)(wqe + 1) =
        (struct ibv_sge){SPAN_START + take(input, 1) * 256, 32 * KIB, take_key(input)};
    ring_publish(ring, index);
    mutate(input, wqe, ring->stride);
}

static void change_state(struct input *input, const struct test_qp *local)
{
    static const enum ibv_qp_state states[] = {IBV_QPS_SQD, IBV_QPS_RTS, IBV_QPS_ERR,
                                               IBV_QPS_RESET};
    struct modify_qp_request change = {{.qp_state = states[take(input, 1) % 4]}, IBV_QP_STATE, 0};

    program_try_verb(
        &hostile, (struct request){REQUEST_MODIFY_QP, local->qp->handle, .modify_qp = change}, -1);
}

static void corrupt_staging(struct input *input)
{
    struct context_page *page = hostile.context->page;

    has_corrupted_staging = true;
    mutate(input, &page->bounce_ring[page->bounce_done_seq % BOUNCE_BLOCKS],
           sizeof(struct bounce_request));
    mutate(input, page, offsetof(struct context_page, latencies));
    page->bounce_done_seq += (int8_t)take(input, 1);
    program_ring_doorbell(&hostile, DOORBELL_BOUNCE_RING);
}

static void run_engine(uint64_t most_ns)
{
    for (int i = 0; i < 3; i++) {
        network_tick(most_ns);
        if (!has_corrupted_staging)
            program_serve_staging(&hostile);
    }
}

static void take_step(struct input *input)
{
    uint32_t code = take(input, 1);
    struct test_qp *local = &qps[code % TRANSPORTS];
    const struct ring *sends = &local->qp->memory.send;

    switch (code / 4 % 16) {
    case 0:
        mutate(input, ring_entry(sends, local->sends - 1 - take(input, 1) % 4), sends->stride);
        break;
    case 1:
        mutate(input, hostile.arena, hostile.arena_used);
        break;
    case 2:
        mutate(input, code & 64 ? local->sent.page : local->received.page, sizeof(struct cq_page));
        break;
    case 3:
        code < 192 ? change_state(input, code & 64 ? &xrc_receiver : local)
                   : corrupt_staging(input);
        break;
    case 4 ... 5:
        run_engine(MICROSECOND << code / 64 * 6);
        break;
    case 6 ... 8:
        post_receive(input, local);
        break;
    default:
        post(input, local);
    }
}

static void create_objects(bool has_srq)
{
    struct ibv_qp_attr attributes = test_qp_default_attributes();

    if (has_srq) {
        struct create_srq_request args = {
            program_alloc_queue(&hostile, srq_memory_size(QUEUE_DEPTH, 2)), QUEUE_DEPTH, 2,
            .pd = hostile.pd};

        hostile.srq =
            program_try_verb(&hostile, (struct request){REQUEST_CREATE_SRQ, .create_srq = args}, -1)
                .handle;
        srq = srq_memory_at(hostile.arena + args.memory.offset, QUEUE_DEPTH, 2);
        shared_receives = 0;
    }
    for (uint32_t i = 0; i < ARRAY_SIZE(windows); i++)
        windows[i] = program_try_verb(
            &hostile,
            (struct request){REQUEST_ALLOC_MW, .alloc_mw = {hostile.pd, IBV_MW_TYPE_1 + i}}, -1);
    attributes.rnr_retry = attributes.retry_cnt = 2;
    for (int i = 0; i < TRANSPORTS - 1; i++) {
        test_qp_create(&qps[i], &hostile, IBV_QPT_RC + i);
        test_qp_connect(&qps[i], &qps[i], attributes);
    }
    test_srq_create(&xrc_srq, &hostile, -1);
    test_qp_hold(&xrc_receiver, &xrc_srq, 0);
    test_qp_create(&qps[TRANSPORTS - 1], &hostile, IBV_QPT_XRC_SEND);
    test_qp_connect(&qps[TRANSPORTS - 1], &xrc_receiver, attributes);
    test_qp_connect(&xrc_receiver, &qps[TRANSPORTS - 1], attributes);
}

static void destroy_objects(void)
{
    for (int i = 0; i < TRANSPORTS; i++)
        test_qp_destroy(&qps[i]);
    test_qp_destroy(&xrc_receiver);
    test_srq_destroy(&xrc_srq);
    for (uint32_t i = 0; i < ARRAY_SIZE(windows); i++)
        REQUIRE(!program_try_verb(
                     &hostile, (struct request){.type = REQUEST_DEALLOC_MW, windows[i].handle}, -1)
                     .error);
    if (hostile.srq != NO_HANDLE)
        REQUIRE(!program_try_verb(&hostile,
                                  (struct request){.type = REQUEST_DESTROY_SRQ, hostile.srq}, -1)
                     .error);
    hostile.srq = NO_HANDLE;
}

static void require_neighbour_unharmed(void)
{
    static const uint8_t zeros[SPAN_BYTES];
    uint64_t end_ns = network.now_ns + 10 * MILLISECOND;
    const struct cqe *completion;

    test_qp_post_send(&neighbour_qp, &neighbour_qp, (struct work){IBV_WR_RDMA_WRITE, .size = 8});
    while (!(completion = test_qp_poll_send(&neighbour_qp)) && network.now_ns < end_ns)
        network_tick(MICROSECOND);
    REQUIRE(completion && completion->status == IBV_WC_SUCCESS);
    REQUIRE(memcmp(neighbour.memory + SPAN_START, zeros, sizeof(zeros)) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct input input = {bytes, size};

    if (!neighbour.host) {
        network_open(1, 1, false);
        program_open(&neighbour, network.hosts, 0);
        test_srq_create(&neighbour_srq, &neighbour, -1);
        test_srq_post(&neighbour_srq, SPAN_START, SPAN_BYTES);
        test_qp_create(&neighbour_qp, &neighbour, IBV_QPT_RC);
        test_qp_connect(&neighbour_qp, &neighbour_qp, test_qp_default_attributes());
    }
    if (!hostile.host) {
        program_open(&hostile, network.hosts, MEMORY_BYTES - SPAN_BYTES / 2);
        memset(hostile.memory + SPAN_START, 0xff, SPAN_BYTES);
    }
    create_objects(take(&input, 1) % 2);
    while (input.size)
        take_step(&input);
    run_engine(MICROSECOND);
    require_neighbour_unharmed();
    destroy_objects();
    run_engine(MICROSECOND);
    REQUIRE(program_guards_are_intact(&hostile));
    if (has_corrupted_staging) {
        program_close(&hostile);
        hostile.host = NULL;
        has_corrupted_staging = false;
    }
    return 0;
}
