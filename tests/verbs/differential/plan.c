#include "plan.h"

#include <string.h>

#define MAX_GAP 64
#define MAX_SIZE (AREA_SIZE - 4 * KIB)
#define SOURCE_AREA 0
#define SINK_AREA AREA_SIZE

struct draw {
    struct plan *plan;
    const struct pair *pair;
    struct random *random;
    bool is_reading_sink; /* An earlier READ of the sink area has no fence after it yet. */
};

static const enum ibv_wr_opcode opcodes[] = {
    IBV_WR_SEND,       IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_WRITE,
    IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,     IBV_WR_RDMA_READ,
};

static uint64_t below(const struct draw *draw, uint64_t limit)
{
    return random_below(draw->random, limit);
}

static bool one_in(const struct draw *draw, uint64_t odds)
{
    return below(draw, odds) == 0;
}

/*
 * Every power of two is equally likely. Sizes next to a power of two are frequent, because chunks
 * end there.
 */
static uint32_t draw_size(const struct draw *draw)
{
    uint64_t power = UINT64_C(1) << below(draw, 22);

    if (one_in(draw, 16))
        return 0;
    if (one_in(draw, 3))
        return power - 1 + below(draw, 3);
    return min_u64(power + below(draw, power), MAX_SIZE);
}

static uint64_t draw_id(const struct draw *draw)
{
    if (one_in(draw, 4))
        return UINT64_MAX;
    return one_in(draw, 2) ? below(draw, 3) : random_next(draw->random);
}

static struct span draw_span(const struct draw *draw, struct region region, size_t area,
                             size_t size)
{
    return span_of(region, area + below(draw, AREA_SIZE - size + 1), size);
}

/* Scatters `size` bytes over disjoint parts of `room`, from its end. Returns the number of SGEs. */
static int scatter(const struct draw *draw, struct span room, uint32_t size, struct ibv_sge *sges)
{
    uint64_t end = room.sge.addr + room.sge.length;
    int most = one_in(draw, 2) ? 1 : MAX_SGES;
    int count = 0;

    for (; size > 0; count++) {
        uint32_t length = count + 1 == most ? size : 1 + below(draw, size);

        end -= length + below(draw, MAX_GAP);
        sges[count] = (struct ibv_sge){end, length, room.sge.lkey};
        size -= length;
    }
    return count;
}

static struct span draw_room(const struct draw *draw, struct region region, size_t area,
                             size_t size)
{
    return draw_span(draw, region, area, size + MAX_SGES * (size_t)MAX_GAP);
}

/* Returns the memory that the receive may write. */
static struct span draw_receive(const struct draw *draw, struct request *request, uint32_t size)
{
    struct span room = draw_room(draw, draw->pair->b.buffer, SINK_AREA, size);

    request->receive_sge_count = scatter(draw, room, size, request->receive_sges);
    return room;
}

/* Returns the memory that the READ writes. */
static struct span draw_read(struct draw *draw, struct request *request)
{
    size_t area = one_in(draw, 3) ? SINK_AREA : SOURCE_AREA;
    struct span remote = draw_span(draw, draw->pair->b.buffer, area, request->size);
    struct span room = draw_room(draw, draw->pair->a.buffer, SINK_AREA, request->size);

    draw->is_reading_sink |= area == SINK_AREA;
    request->send.wr.rdma.remote_addr = remote.sge.addr;
    request->send.num_sge = scatter(draw, room, request->size, request->send_sges);
    return room;
}

/* Draws a SEND or a WRITE. Returns the memory that a WRITE would write. */
static struct span draw_outbound(struct draw *draw, struct request *request, bool may_be_inline)
{
    struct ibv_send_wr *send = &request->send;
    struct span remote = draw_span(draw, draw->pair->b.buffer, SINK_AREA, request->size);
    bool echoes = one_in(draw, 5); /* The payload is data that earlier READs fetched. */
    struct span room =
        draw_room(draw, draw->pair->a.buffer, echoes ? SINK_AREA : SOURCE_AREA, request->size);

    if (echoes || draw->is_reading_sink)
        send->send_flags |= IBV_SEND_FENCE;
    draw->is_reading_sink = false;
    send->wr.rdma.remote_addr = remote.sge.addr;
    send->num_sge = scatter(draw, room, request->size, request->send_sges);
    if (may_be_inline && request->size <= MAX_INLINE_SIZE && one_in(draw, 2)) {
        uint8_t *bytes = request->inline_bytes;

        send->send_flags |= IBV_SEND_INLINE;
        random_fill(draw->random, bytes, request->size);
        for (int i = 0; i < send->num_sge; bytes += send->sg_list[i++].length)
            send->sg_list[i] = (struct ibv_sge){(uintptr_t)bytes, send->sg_list[i].length, 0};
    }
    request->takes_receive = send->opcode != IBV_WR_RDMA_WRITE;
    if (request->takes_receive)
        draw_receive(draw, request, request->size + below(draw, 2) * below(draw, KIB));
    return remote;
}

static struct span draw_request(struct draw *draw, size_t index, enum ibv_wr_opcode opcode)
{
    struct request *request = &draw->plan->requests[index];
    bool fails = index == draw->plan->failing;

    request->size = draw_size(draw);
    if (fails)
        request->size = clamp_u64(request->size * 16, 2, MAX_SIZE);
    request->send = (struct ibv_send_wr){
        .sg_list = request->send_sges,
        .opcode = opcode,
        .wr.rdma.rkey = draw->pair->b.buffer.rkey,
    };
    request->send.wr_id = draw_id(draw);
    request->send.imm_data = random_next(draw->random);
    request->send.send_flags |= one_in(draw, 2) ? IBV_SEND_SIGNALED : 0;
    request->send.send_flags |= one_in(draw, 8) ? IBV_SEND_FENCE : 0;
    return opcode == IBV_WR_RDMA_READ ? draw_read(draw, request)
                                      : draw_outbound(draw, request, !fails);
}

static void draw_failure(struct draw *draw, size_t index)
{
    struct plan *plan = draw->plan;
    struct request *request = &plan->requests[index];
    struct region remote = draw->pair->b.buffer;

    if (plan->scenario == SCENARIO_SHORT_RECEIVE) {
        draw_request(draw, index, IBV_WR_SEND);
        plan->unspecified = draw_receive(draw, request, 1 + below(draw, request->size - 1));
        return;
    }

    /* A READ would detect its bad lkey late, after an unknown number of later requests have run. */
    bool reads = plan->scenario != SCENARIO_BAD_LKEY && one_in(draw, 2);

    plan->unspecified = draw_request(draw, index, reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE);
    if (plan->scenario == SCENARIO_BAD_RKEY) {
        request->send.wr.rdma.rkey ^= 1;
    } else if (plan->scenario == SCENARIO_BAD_LKEY) {
        request->send_sges[below(draw, request->send.num_sge)].lkey ^= 1;
    } else {
        size_t inside = one_in(draw, 2) ? request->size - 1 : below(draw, request->size);
        struct span target = span_of(remote, remote.size - inside, inside);

        request->send.wr.rdma.remote_addr = target.sge.addr;
        if (!reads)
            plan->unspecified = target;
    }
}

/*
 * These fences order nothing. When Soft-RoCE retransmits a fenced request, it waits even for later
 * READs.
 */
static void drop_fences_before_the_first_read(struct plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        plan->requests[i].send.send_flags &= ~IBV_SEND_FENCE;
        if (plan->requests[i].send.opcode == IBV_WR_RDMA_READ)
            return;
    }
}

/*
 * A local failure may flush earlier requests that are still in flight. On a lossy wire, a responder
 * in the error state cannot repeat a lost response to an earlier request.
 */
bool plan_fails_alone(const struct plan *plan)
{
    return plan->failing < plan->count && (plan->scenario == SCENARIO_BAD_LKEY || is_lossy());
}

void plan_draw(struct plan *plan, const struct pair *pair, struct random *random)
{
    struct draw draw = {plan, pair, random, false};

    memset(plan, 0, sizeof(*plan));
    plan->scenario = one_in(&draw, 3) ? SCENARIO_NONE : below(&draw, SCENARIO_COUNT);

    bool stalls = scenario_stalls(plan->scenario);

    /* The requests past a full queue must be refused. mlx5 rounds every queue up, and would take
     * them. */
    bool can_overfill = stalls && pair->a.capacity.max_send_wr == QUEUE_DEPTH;

    plan->count = can_overfill && one_in(&draw, 2) ? MAX_REQUESTS : 1 + below(&draw, QUEUE_DEPTH);
    plan->failing =
        plan->scenario == SCENARIO_NONE || stalls ? MAX_REQUESTS : below(&draw, plan->count);
    for (size_t i = 0; i < plan->count; i++) {
        if (i == plan->failing)
            draw_failure(&draw, i);
        else if (i == 0 && stalls)
            draw_request(&draw, i, IBV_WR_SEND);
        else
            draw_request(&draw, i, opcodes[below(&draw, ARRAY_SIZE(opcodes))]);
    }
    if (stalls)
        drop_fences_before_the_first_read(plan);
    /* Each of these completions shows that all earlier requests are done. */
    plan->requests[min_u64(plan->count, QUEUE_DEPTH) - 1].send.send_flags |= IBV_SEND_SIGNALED;
    if (plan_fails_alone(plan) && plan->failing > 0)
        plan->requests[plan->failing - 1].send.send_flags |= IBV_SEND_SIGNALED;
}
