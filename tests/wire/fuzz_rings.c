/*
 * A libFuzzer target for the memory that a tenant shares with the engine. A rogue's QPs are their
 * own peers, and it overwrites its rings and pages between the engine's steps. It even knows its
 * neighbour's key. The neighbour's memory must stay as it is, and its requests complete.
 */
#include "fuzz_input.h"
#include "program.h"
#include "services/require.h"

#define TRANSPORTS 3
#define SPAN_BYTES (64 * KIB)
#define SPAN_START (MEMORY_BYTES - SPAN_BYTES)

static struct program rogue, neighbour;
static struct end ends[TRANSPORTS], bystander;
static struct srq_memory srq;
static uint32_t shared_receives;
static struct reply windows[2];
static bool has_lied; /* About its staged copies, which it then makes no more. */

static uint32_t take_key(struct input *input)
{
    const uint32_t keys[] = {rogue.key, neighbour.key, windows[0].number, windows[1].number};
    uint32_t code = take(input, 1);

    return keys[code % 4] ^ code / 64;
}

static void post(struct input *input, struct end *end)
{
    const struct ring *ring = &end->qp->memory.send;
    struct send_wqe *wqe = ring_entry(ring, end->sends);
    uint32_t code = take(input, 1);
    struct work work = {code % 12, SPAN_START + take(input, 1) * 256,
                        .remote_offset = SPAN_START + take(input, 1) * 256};

    work.size = verb_is_atomic(work.opcode) ? sizeof(uint64_t) : take(input, 1) << code / 32;
    end_post(end, end, work);
    if (work.opcode >= IBV_WR_LOCAL_INV || code & 16) {
        wqe->rkey = take_key(input);
        wqe->immediate = take_key(input);
    }
    if (work.opcode == IBV_WR_BIND_MW) {
        wqe->count = 0;
        *send_wqe_trailer(ring, wqe, struct binding) = (struct binding){work.size, REMOTE_ACCESS};
    }
    spoil(input, wqe, ring->stride);
}

static void post_receive(struct input *input, struct end *end)
{
    bool is_shared = rogue.srq != NO_HANDLE && end->qp->type != IBV_QPT_UC;
    const struct ring *ring = is_shared ? &srq.ring : &end->qp->memory.receive;
    uint32_t index = is_shared ? shared_receives++ : end->receives++;
    struct recv_wqe *wqe = ring_entry(ring, index);

    wqe->count = 1;
    *(struct ibv_sge *)(wqe + 1) =
        (struct ibv_sge){SPAN_START + take(input, 1) * 256, 32 * KIB, take_key(input)};
    ring_publish(ring, index);
    spoil(input, wqe, ring->stride);
}

static void change_state(struct input *input, const struct end *end)
{
    static const enum ibv_qp_state states[] = {IBV_QPS_SQD, IBV_QPS_RTS, IBV_QPS_ERR,
                                               IBV_QPS_RESET};
    struct modify_qp_request change = {{.qp_state = states[take(input, 1) % 4]}, IBV_QP_STATE, 0};

    program_try(&rogue, (struct request){REQUEST_MODIFY_QP, end->qp->handle, .modify_qp = change},
                -1);
}

static void lie_about_copies(struct input *input)
{
    struct context_page *page = rogue.context->page;

    has_lied = true;
    spoil(input, &page->copies[page->copies_done % BOUNCE_BLOCKS], sizeof(struct copy_request));
    spoil(input, page, offsetof(struct context_page, latencies));
    page->copies_done += (int8_t)take(input, 1);
    program_ring(&rogue, DOORBELL_COPIES);
}

static void let_run(uint64_t most_ns)
{
    for (int i = 0; i < 3; i++) {
        network_tick(most_ns);
        if (!has_lied)
            program_copy(&rogue);
    }
}

static void take_step(struct input *input)
{
    uint32_t code = take(input, 1);
    struct end *end = &ends[code % 4 % TRANSPORTS];
    const struct ring *sends = &end->qp->memory.send;

    switch (code / 4 % 16) {
    case 0:
        spoil(input, ring_entry(sends, end->sends - 1 - take(input, 1) % 4), sends->stride);
        break;
    case 1:
        spoil(input, rogue.arena, rogue.arena_used);
        break;
    case 2:
        spoil(input, code & 64 ? end->sent.page : end->received.page, sizeof(struct cq_page));
        break;
    case 3:
        code < 192 ? change_state(input, end) : lie_about_copies(input);
        break;
    case 4 ... 5:
        let_run(MICROSECOND << code / 64 * 6);
        break;
    case 6 ... 8:
        post_receive(input, end);
        break;
    default:
        post(input, end);
    }
}

static void furnish(bool has_srq)
{
    struct ibv_qp_attr attributes = usual_attributes();

    if (has_srq) {
        struct create_srq_request asked = {program_allot(&rogue, srq_memory_size(QUEUE_DEPTH, 2)),
                                           QUEUE_DEPTH, 2, rogue.pd};

        rogue.srq =
            program_try(&rogue, (struct request){REQUEST_CREATE_SRQ, .create_srq = asked}, -1)
                .handle;
        srq = srq_memory_at(rogue.arena + asked.memory.offset, QUEUE_DEPTH, 2);
        shared_receives = 0;
    }
    for (uint32_t i = 0; i < ARRAY_SIZE(windows); i++)
        windows[i] = program_try(
            &rogue, (struct request){REQUEST_ALLOC_MW, .alloc_mw = {rogue.pd, IBV_MW_TYPE_1 + i}},
            -1);
    attributes.rnr_retry = attributes.retry_cnt = 2;
    for (int i = 0; i < TRANSPORTS; i++) {
        end_open(&ends[i], &rogue, IBV_QPT_RC + i);
        end_connect(&ends[i], &ends[i], attributes);
    }
}

static void unfurnish(void)
{
    for (int i = 0; i < TRANSPORTS; i++)
        end_destroy(&ends[i]);
    for (uint32_t i = 0; i < ARRAY_SIZE(windows); i++)
        REQUIRE(!program_try(&rogue,
                             (struct request){.type = REQUEST_DEALLOC_MW, windows[i].handle}, -1)
                     .error);
    if (rogue.srq != NO_HANDLE)
        REQUIRE(!program_try(&rogue, (struct request){.type = REQUEST_DESTROY_SRQ, rogue.srq}, -1)
                     .error);
    rogue.srq = NO_HANDLE;
}

static void require_neighbour_unharmed(void)
{
    static const uint8_t zeros[SPAN_BYTES];
    uint64_t end_ns = network.now_ns + 10 * MILLISECOND;
    const struct cqe *completion;

    end_post(&bystander, &bystander, (struct work){IBV_WR_RDMA_WRITE, .size = 8});
    while (!(completion = end_poll_send(&bystander)) && network.now_ns < end_ns)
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
        end_open(&bystander, &neighbour, IBV_QPT_RC);
        end_connect(&bystander, &bystander, usual_attributes());
    }
    if (!rogue.host) {
        program_open(&rogue, network.hosts, MEMORY_BYTES - SPAN_BYTES / 2);
        memset(rogue.memory + SPAN_START, 0xff, SPAN_BYTES);
    }
    furnish(take(&input, 1) % 2);
    while (input.size)
        take_step(&input);
    let_run(MICROSECOND);
    require_neighbour_unharmed();
    unfurnish();
    let_run(MICROSECOND);
    REQUIRE(program_guards_are_whole(&rogue));
    if (has_lied) {
        program_close(&rogue);
        rogue.host = NULL;
        has_lied = false;
    }
    return 0;
}
