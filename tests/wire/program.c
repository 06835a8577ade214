#include "program.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host/nic/control/context_verbs.h"

#define QUEUES_BYTES (2 * MIB)
#define ARENA_BYTES (QUEUES_BYTES + 2 * GUARD_BYTES + MEMORY_BYTES)
#define EVERY_ACCESS (IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS | ACCESS_FLUSH_GLOBAL)

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "the simulated program cannot %s\n", what);
        abort();
    }
}

struct reply program_try_verb(struct program *program, struct request request, int fd)
{
    struct descriptors received = {{fd}, fd >= 0}, sent = {0};
    struct reply reply = {0};
    struct command command = {.context = program->context,
                              .request = &request,
                              .received = &received,
                              .reply = &reply,
                              .sent = &sent};

    reply.error = request.type == REQUEST_OPEN
                      ? context_verbs_open(&program->tenant, &program->vport, &command)
                      : context_verbs_execute(&command);
    program->context = command.context;
    descriptors_close(&received);
    descriptors_close(&sent);
    return reply;
}

static struct reply run_verb(struct program *program, struct request request, int fd)
{
    struct reply reply = program_try_verb(program, request, fd);

    require(!reply.error, "have a verb carried out");
    return reply;
}

static int filled_file(size_t size)
{
    int fd = memfd_create("simulated", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    require(fd >= 0 && !ftruncate(fd, (off_t)size), "make a file");

    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    require(bytes != MAP_FAILED, "map a file");
    memset(bytes, 0, size);
    munmap(bytes, size);
    return fd;
}

void program_open_at(struct program *program, struct host *host, struct vport vport,
                     uint32_t mapped_from)
{
    *program = (struct program){.host = host, .vport = vport, .srq = NO_HANDLE};
    port_tenant_init(&program->tenant, &host->nic->ports[0], &host->account, "simulated");
    run_verb(program, (struct request){.type = REQUEST_OPEN},
             filled_file(sizeof(struct context_page)));

    /* The simulated program uses the daemon's own mapping of the segment. */
    program->arena_segment =
        run_verb(program, (struct request){.type = REQUEST_SHARE, .share.size = ARENA_BYTES},
                 filled_file(ARENA_BYTES))
            .handle;

    struct segment *segment = table_get(&program->context->segments, program->arena_segment);
    program->arena = segment->base;
    program->memory = program->arena + QUEUES_BYTES + GUARD_BYTES;
    program->pd = run_verb(program, (struct request){.type = REQUEST_ALLOC_PD}, -1).handle;

    struct register_mr_request region = {.address = (uintptr_t)program->memory,
                                         .size = MEMORY_BYTES,
                                         .pd = program->pd,
                                         .access = EVERY_ACCESS};
    struct reply registered =
        run_verb(program, (struct request){.type = REQUEST_REGISTER_MR, .register_mr = region}, -1);
    program->key = registered.number;
    program->mapped = (struct segment){.base = program->memory + mapped_from,
                                       .size = MEMORY_BYTES - mapped_from,
                                       .address = (uintptr_t)program->memory + mapped_from};
    ((struct mr *)table_get(&program->context->mrs, registered.handle))->segment = &program->mapped;
}

void program_close(struct program *program)
{
    context_verbs_close(program->context);
}

bool program_guards_are_intact(const struct program *program)
{
    static const uint8_t zeros[GUARD_BYTES];

    return memcmp(program->memory - GUARD_BYTES, zeros, GUARD_BYTES) == 0 &&
           memcmp(program->memory + MEMORY_BYTES, zeros, GUARD_BYTES) == 0;
}

void program_ring_doorbell(struct program *program, uint32_t doorbell)
{
    struct context_page *page = program->context->page;

    page->doorbells[doorbell / 64] |= UINT64_C(1) << doorbell % 64;
    page->doorbell_groups |= UINT64_C(1) << doorbell / 64 / DOORBELL_GROUP_WORDS;
}

static void apply_write_list(const struct program *program, const uint8_t *bytes)
{
    const struct write_list *list = (const struct write_list *)bytes - 1;

    for (uint32_t i = 0; i < list->count; bytes += list->writes[i++].size) {
        uint8_t *own = (uint8_t *)list->writes[i].address;

        require(range_fits(own - program->memory, list->writes[i].size, MEMORY_BYTES),
                "copy outside its region");
        memcpy(own, bytes, list->writes[i].size);
    }
}

static void add_large_bounce(struct program *program)
{
    if (!program->context->memory.staging.large_buffer)
        run_verb(program, (struct request){.type = REQUEST_ADD_BOUNCE},
                 filled_file(LARGE_BOUNCE_BYTES));
}

void program_serve_staging(struct program *program)
{
    struct context_page *page = program->context->page;

    if (atomic_exchange(&page->wants_large_bounce, 0))
        add_large_bounce(program);
    for (; page->bounce_done_seq != page->bounce_posted_seq; page->bounce_done_seq++) {
        const struct bounce_request *request =
            &page->bounce_ring[page->bounce_done_seq % BOUNCE_BLOCKS];
        uint8_t *bounce =
            bounce_at(page, program->context->memory.staging.large_buffer, request->offset);
        uint8_t *own = (uint8_t *)request->address;

        require(request->kind == BOUNCE_IN_LIST ||
                    range_fits(own - program->memory, request->size, MEMORY_BYTES),
                "copy outside its region");
        if (request->kind == BOUNCE_IN_LIST)
            apply_write_list(program, bounce);
        else if (request->kind == BOUNCE_OUT)
            memcpy(bounce, own, request->size);
        else if (request->kind == BOUNCE_IN || request->kind == BOUNCE_IN_LAST_OF_WRITE)
            memcpy(own, bounce, request->size);
        else
            *(uint64_t *)bounce =
                operands_apply((struct operands *)bounce, request->kind, (_Atomic uint64_t *)own);
        program_ring_doorbell(program, DOORBELL_BOUNCE_RING);
    }
}

struct location program_alloc_queue(struct program *program, uint64_t size)
{
    struct location location = {program->arena_segment, program->arena_used};

    program->arena_used += align_up(size, CACHE_LINE);
    require(program->arena_used <= QUEUES_BYTES, "have so many queues");
    memset(program->arena + location.offset, 0, size);
    return location;
}

static uint32_t open_cq(struct program *program, struct cq_memory *memory)
{
    struct create_cq_request args = {program_alloc_queue(program, cq_memory_size(QUEUE_DEPTH)),
                                     QUEUE_DEPTH, NO_HANDLE, false};

    *memory = cq_memory_at(program->arena + args.memory.offset, QUEUE_DEPTH);
    return run_verb(program, (struct request){.type = REQUEST_CREATE_CQ, .create_cq = args}, -1)
        .handle;
}

void test_qp_create(struct test_qp *test_qp, struct program *program, enum ibv_qp_type type)
{
    struct create_qp_request args = {.capacity = {QUEUE_DEPTH, QUEUE_DEPTH, 2, 2, sizeof(uint64_t)},
                                     .pd = program->pd,
                                     .srq = type == IBV_QPT_RC || type == IBV_QPT_UD ? program->srq
                                                                                     : NO_HANDLE,
                                     .type = type};

    *test_qp = (struct test_qp){.program = program};
    if (type == IBV_QPT_UD)
        add_large_bounce(program);
    args.send_cq = open_cq(program, &test_qp->sent);
    args.receive_cq = open_cq(program, &test_qp->received);
    args.memory = program_alloc_queue(program, qp_memory_size(type, &args.capacity));
    test_qp->qp = table_get(
        &program->context->qps,
        run_verb(program, (struct request){.type = REQUEST_CREATE_QP, .create_qp = args}, -1)
            .handle);
    test_qp->handle = test_qp->qp->handle;
    test_qp->number = test_qp->qp->number;
    test_qp->cqs[0] = args.send_cq;
    test_qp->cqs[1] = args.receive_cq;
}

void test_qp_hold(struct test_qp *test_qp, const struct test_srq *srq, uint32_t number)
{
    struct request request = {number ? REQUEST_OPEN_XRC_RECEIVER : REQUEST_CREATE_XRC_RECEIVER,
                              srq->xrcd, .qp_number = number};

    *test_qp = (struct test_qp){.program = srq->program,
                                .handle = run_verb(srq->program, request, -1).handle};
    test_qp->qp = table_get(&srq->program->context->qps, test_qp->handle);
    test_qp->number = test_qp->qp->number;
}

static void destroy(struct program *program, enum request_type verb, uint32_t handle)
{
    run_verb(program, (struct request){.type = verb, .handle = handle}, -1);
    if (!program->context->cqs.count)
        program->arena_used = 0;
}

void test_qp_destroy(struct test_qp *test_qp)
{
    destroy(test_qp->program, REQUEST_DESTROY_QP, test_qp->handle);
    for (size_t i = 0; test_qp->sent.page && i < ARRAY_SIZE(test_qp->cqs); i++)
        destroy(test_qp->program, REQUEST_DESTROY_CQ, test_qp->cqs[i]);
}

void test_srq_create(struct test_srq *srq, struct program *program, int fd)
{
    struct request open = {REQUEST_OPEN_XRCD, .open_flags = O_CREAT};

    *srq = (struct test_srq){.program = program,
                             .xrcd = run_verb(program, open, fd < 0 ? -1 : dup(fd)).handle};
    srq->cq = open_cq(program, &srq->received);

    struct create_srq_request args = {program_alloc_queue(program, srq_memory_size(QUEUE_DEPTH, 2)),
                                      QUEUE_DEPTH,
                                      2,
                                      program->pd,
                                      true,
                                      srq->xrcd,
                                      srq->cq};
    struct reply reply =
        run_verb(program, (struct request){REQUEST_CREATE_SRQ, .create_srq = args}, -1);
    srq->handle = reply.handle;
    srq->number = reply.number;
    srq->memory = srq_memory_at(program->arena + args.memory.offset, QUEUE_DEPTH, 2);
}

void test_srq_destroy(struct test_srq *srq)
{
    destroy(srq->program, REQUEST_DESTROY_SRQ, srq->handle);
    destroy(srq->program, REQUEST_DESTROY_CQ, srq->cq);
    destroy(srq->program, REQUEST_CLOSE_XRCD, srq->xrcd);
}

struct ibv_qp_attr test_qp_default_attributes(void)
{
    return (struct ibv_qp_attr){
        .path_mtu = IBV_MTU_4096,
        .qkey = TEST_QKEY,
        .rq_psn = PSN_MASK - 100,
        .sq_psn = PSN_MASK - 100,
        .qp_access_flags = EVERY_ACCESS,
        .ah_attr = {.is_global = true, .port_num = 1},
        .max_rd_atomic = LIMIT_READS,
        .max_dest_rd_atomic = LIMIT_READS,
        .min_rnr_timer = 4,
        .port_num = 1,
        .timeout = 14,
        .retry_cnt = 7,
        .rnr_retry = 7,
    };
}

void test_qp_connect(struct test_qp *test_qp, const struct test_qp *peer,
                     struct ibv_qp_attr attributes)
{
    const uint32_t to_init = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
    const uint32_t to_rtr = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    const uint32_t masks[][3] = {
        [IBV_QPT_RC] = {to_init | IBV_QP_ACCESS_FLAGS,
                        to_rtr | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                        IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                            IBV_QP_MAX_QP_RD_ATOMIC},
        [IBV_QPT_UC] = {to_init | IBV_QP_ACCESS_FLAGS, to_rtr, IBV_QP_SQ_PSN},
        [IBV_QPT_UD] = {to_init | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN},
    };

    const uint32_t *steps = masks[qp_is_reliable(test_qp->qp) ? IBV_QPT_RC : test_qp->qp->type];

    attributes.ah_attr.grh.dgid = program_address(peer->program);
    attributes.dest_qp_num = peer->number;
    for (int step = 0; step < 3; step++) {
        attributes.qp_state = IBV_QPS_INIT + step;
        run_verb(test_qp->program,
                 (struct request){.type = REQUEST_MODIFY_QP,
                                  .handle = test_qp->handle,
                                  .modify_qp = {attributes, IBV_QP_STATE | steps[step], 0}},
                 -1);
    }
}

/*
 * Splits the range into two SGEs where possible, so that the boundaries of packets and SGEs differ.
 */
static uint32_t scatter(const struct program *program, uint32_t offset, uint32_t size,
                        struct ibv_sge *sges)
{
    uint32_t first = size > sizeof(uint64_t) ? size / 3 : size;

    sges[0] = (struct ibv_sge){offset, first, program->key};
    sges[1] = (struct ibv_sge){offset + first, size - first, program->key};
    return 1 + (first < size);
}

void test_qp_post_send(struct test_qp *test_qp, const struct test_qp *peer, struct work work)
{
    const struct ring *queue = &test_qp->qp->memory.send;
    struct send_wqe *wqe = ring_entry(queue, test_qp->sends);

    *wqe = (struct send_wqe){
        .opcode = work.opcode,
        .flags = IBV_SEND_SIGNALED,
        .count = scatter(test_qp->program, work.offset, work.size, (struct ibv_sge *)(wqe + 1)),
        .wr_id = test_qp->sends,
        .remote_address = work.remote_offset,
        .rkey = peer->program->key,
        .immediate = work.immediate,
    };
    if (verb_is_atomic(work.opcode))
        *send_wqe_trailer(queue, wqe, struct operands) = work.operands;
    if (work.opcode == IBV_WR_ATOMIC_WRITE) {
        wqe->flags |= IBV_SEND_INLINE;
        wqe->count = sizeof(work.operands.swap);
        memcpy(wqe + 1, &work.operands.swap, wqe->count);
    }
    if ((int)work.opcode == WR_FLUSH) {
        wqe->count = 0;
        *send_wqe_trailer(queue, wqe, struct flush_scope) =
            (struct flush_scope){work.size, FLUSH_GLOBAL, FLUSH_RANGE};
    }
    if (test_qp->qp->type == IBV_QPT_XRC_SEND)
        send_wqe_trailer(queue, wqe, struct xrc_trailer)->srq_number = work.srq_number;
    if (test_qp->qp->type == IBV_QPT_UD) {
        wqe->remote_address = peer->number;
        wqe->rkey = TEST_QKEY;
        *send_wqe_trailer(queue, wqe, struct route) =
            (struct route){.destination = program_address(peer->program),
                           .is_local = peer->program->host == test_qp->program->host};
    }
    ring_publish(queue, test_qp->sends++);
    program_ring_doorbell(test_qp->program, test_qp->qp->handle);
}

static void post_receive(const struct program *program, const struct ring *queue, uint32_t index,
                         uint32_t offset, uint32_t size)
{
    struct recv_wqe *wqe = ring_entry(queue, index);

    wqe->wr_id = index;
    wqe->count = scatter(program, offset, size, (struct ibv_sge *)(wqe + 1));
    ring_publish(queue, index);
}

void test_qp_post_receive(struct test_qp *test_qp, uint32_t offset, uint32_t size)
{
    post_receive(test_qp->program, &test_qp->qp->memory.receive, test_qp->receives++, offset, size);
}

void test_srq_post(struct test_srq *srq, uint32_t offset, uint32_t size)
{
    post_receive(srq->program, &srq->memory.ring, srq->receives++, offset, size);
}

static const struct cqe *poll_one(struct program *program, struct cq_memory *cq, uint32_t *polled)
{
    const struct cqe *entry = ring_peek(&cq->ring, *polled);

    if (!entry)
        return NULL;
    if (counter_before(program->context->page->bounce_done_seq, entry->bounce_seq))
        program_serve_staging(program);
    cq->page->polled = ++*polled;
    return entry;
}

const struct cqe *test_qp_poll_send(struct test_qp *test_qp)
{
    return poll_one(test_qp->program, &test_qp->sent, &test_qp->polled_sends);
}

const struct cqe *test_qp_poll_receive(struct test_qp *test_qp)
{
    return poll_one(test_qp->program, &test_qp->received, &test_qp->polled_receives);
}

const struct cqe *test_srq_poll(struct test_srq *srq)
{
    return poll_one(srq->program, &srq->received, &srq->polled_receives);
}
