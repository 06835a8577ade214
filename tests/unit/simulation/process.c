#include "process.h"

#include <stdlib.h>

#include "../unit.h"
#include "abi/transport.h"
#include "tenant/gate/gate.h"

/* A deep queue of small requests is posted in lists of this length, with the last signalled. */
#define LIST_LENGTH 32

struct process_qp {
    struct ibv_qp device;
    struct nic_qp nic;
    struct gate_qp gated;
    struct process *process;
};

struct process_cq {
    struct ibv_cq device;
    struct process *process;
};

struct process {
    struct gate_page page;
    struct gate gate;
    struct gate_port port;
    struct gate_cq gated_cq;
    struct simulation *simulation;
    struct program *program;
    struct process_qp *qps, control, releaser;
    struct process_cq cq, tickets, releases;
    uint64_t passed_tickets, polled_tickets;
    uint64_t next_post_ns, gate_due_ns;
};

static struct nic_request translate(const struct ibv_send_wr *wr)
{
    struct nic_request request = {.id = wr->wr_id, .signalled = wr->send_flags & IBV_SEND_SIGNALED};

    if ((int)wr->opcode == WR_WAIT || (int)wr->opcode == WR_ENABLE) {
        request.kind = (int)wr->opcode == WR_WAIT ? NIC_WAIT : NIC_ENABLE;
        request.ticket = wr->imm_data;
    } else {
        request.size_bytes = wr->sg_list->length;
    }
    return request;
}

/* The control QP holds only no-op WAITs, so the model skips it: an ENABLE advances the count. */
static int device_post(struct ibv_qp *device, struct ibv_send_wr *wr,
                       __attribute__((unused)) struct ibv_send_wr **bad_wr)
{
    struct process_qp *qp = container_of(device, struct process_qp, device);
    struct simulation *simulation = qp->process->simulation;

    for (; wr && qp != &qp->process->control; wr = wr->next)
        nic_post(&simulation->nic, &qp->nic, translate(wr), simulation->now_ns);
    return 0;
}

static int poll_qp(struct process_qp *qp, int most, struct gate_completion *completions)
{
    const struct nic_request *done;
    int count = 0;

    while (count < most && (done = nic_poll(&qp->nic, qp->process->simulation->now_ns)))
        completions[count++] =
            (struct gate_completion){.wc = {.wr_id = done->id, .qp_num = qp->device.qp_num}};
    return count;
}

static int device_poll(struct ibv_cq *device, int most, struct gate_completion *completions)
{
    struct process *process = container_of(device, struct process_cq, device)->process;
    int count = 0;

    if (device == &process->releases.device)
        return poll_qp(&process->releaser, most, completions);
    if (device == &process->tickets.device) {
        count = (int)min_u64(most, process->passed_tickets - process->polled_tickets);
        process->polled_tickets += count;
        return count;
    }
    for (size_t i = 0; i < process->program->load.qps; i++)
        count += poll_qp(&process->qps[i], most - count, completions + count);
    return count;
}

/* The simulation in which a process last ran. */
static const struct simulation *running;

static uint64_t read_clock_ns(void)
{
    return running->now_ns;
}

static const struct gate_ops device = {
    .post = device_post, .poll = device_poll, .read_clock_ns = read_clock_ns};

static void init_device_qp(struct process *process, struct process_qp *qp)
{
    qp->process = process;
    nic_qp_init(&qp->nic, process->program->load.direction, &process->passed_tickets);
}

static void open_qp(struct process *process, uint32_t handle)
{
    struct process_qp *qp = &process->qps[handle];
    uint32_t depth = process->program->load.depth;
    struct gate_qp_setup setup = {
        .device = &qp->device,
        .number = handle,
        .cq = &process->gated_cq,
        .type = IBV_QPT_RC,
        .capacity = {.max_send_wr = depth, .max_send_sge = 1},
        .device_depth = gate_device_depth(depth, true),
        .max_message_bytes = GIB,
    };

    init_device_qp(process, qp);
    qp->device.qp_num = handle;
    assert_int_equal(gate_qp_init(&qp->gated, &process->gate, &setup), 0);
    gate_qp_set_port(&qp->gated, &process->port);
    qp->gated.is_ready = true;
}

struct process *process_create(struct simulation *simulation, struct program *program)
{
    const struct load *load = &program->load;
    struct process *process = aligned_alloc(alignof(struct process), sizeof(*process));

    assert_non_null(process);
    memset(process, 0, sizeof(*process));
    process->simulation = simulation;
    process->program = program;
    process->cq.process = process->tickets.process = process->releases.process = process;
    process->gated_cq.device = &process->cq.device;
    init_device_qp(process, &process->control);
    init_device_qp(process, &process->releaser);
    gate_init(&process->gate, &device);
    assert_int_equal(gate_cq_resize(&process->gated_cq, load->qps * load->depth), 0);

    struct gate_control control = {&process->control.device, &process->tickets.device,
                                   &process->releaser.device, &process->releases.device};
    gate_port_init(&process->port, &process->gate, &process->page, &control);
    process->qps = calloc(load->qps, sizeof(*process->qps));
    assert_non_null(process->qps);
    for (uint32_t i = 0; i < load->qps; i++)
        open_qp(process, i);
    return process;
}

void process_destroy(struct process *process)
{
    for (size_t i = 0; i < process->program->load.qps; i++) {
        gate_qp_destroy(&process->qps[i].gated, process->simulation->now_ns);
        list_remove(&process->qps[i].nic.link);
    }
    list_remove(&process->releaser.nic.link);
    gate_cq_destroy(&process->gated_cq);
    free(process->qps);
    free(process);
}

/* Each request's id is the time at which it was posted. */
static void fill_qp(struct process *process, struct gate_qp *qp)
{
    const struct load *load = &process->program->load;
    uint64_t now_ns = process->simulation->now_ns;
    uint32_t length = load->size_bytes < KIB && load->depth >= LIST_LENGTH ? LIST_LENGTH : 1;
    enum ibv_wr_opcode outward = load->unsplittable ? IBV_WR_SEND : IBV_WR_RDMA_WRITE;
    struct ibv_sge sge = {.length = load->size_bytes};
    struct ibv_send_wr list[LIST_LENGTH], *bad;

    while (gate_qp_room(qp) >= length) {
        for (uint32_t i = 0; i < length; i++) {
            list[i] = (struct ibv_send_wr){
                .wr_id = now_ns,
                .next = i + 1 < length ? &list[i + 1] : NULL,
                .sg_list = &sge,
                .num_sge = 1,
                .opcode = load->direction == DIRECTION_IN ? IBV_WR_RDMA_READ : outward,
                .send_flags = i + 1 < length ? 0 : IBV_SEND_SIGNALED,
            };
        }
        assert_int_equal(gate_post(qp, list, &bad, now_ns), 0);
    }
}

static void take_completions(struct process *process)
{
    struct simulation *simulation = process->simulation;
    struct program *program = process->program;

    for (struct gate_completion done; gate_take(&process->gated_cq, 1, &done);) {
        program->latencies_ns[program->completions++ % MAX_LATENCIES] =
            min_u64(simulation->now_ns - done.wc.wr_id, UINT32_MAX);
        if (program->load.think_ns)
            process->next_post_ns =
                simulation->now_ns + random_below(&simulation->random, program->load.think_ns);
    }
}

void process_run(struct process *process)
{
    uint64_t now_ns = process->simulation->now_ns;

    running = process->simulation;
    gate_refresh(&process->gate);
    gate_reap(&process->gate, &process->gated_cq, now_ns);
    gate_progress(&process->gate, now_ns);
    take_completions(process);
    if (!process->program->stopped && process->next_post_ns <= now_ns) {
        for (size_t i = 0; i < process->program->load.qps; i++)
            fill_qp(process, &process->qps[i].gated);
    }
    process->gate_due_ns = gate_progress(&process->gate, now_ns);
}

uint64_t process_due_ns(struct process *process)
{
    uint64_t due_ns = process->gate_due_ns;

    if (process->next_post_ns > process->simulation->now_ns)
        due_ns = min_u64(due_ns, process->next_post_ns);
    for (size_t i = 0; i < process->program->load.qps; i++)
        due_ns = min_u64(due_ns, nic_completion_ns(&process->qps[i].nic));
    return due_ns;
}

struct gate_page *process_page(struct process *process)
{
    return &process->page;
}

uint64_t process_busy_ns(const struct process *process)
{
    uint64_t busy_ns = 0;

    for (size_t i = 0; i < process->program->load.qps; i++)
        busy_ns += process->qps[i].nic.busy_ns;
    return busy_ns;
}
