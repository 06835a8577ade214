/*
 * Preemption, after PeRF. A device serves QPs in turn. A tenant gives up a turn by posting a
 * zero-length WAIT, and all but a few of its QPs are paused, so that having more QPs gains it no
 * turns.
 *
 * A ticket is a signalled request on the managed control QP, which cannot run until it is enabled.
 * To hand over from QP A to QP B, the gate:
 *
 * 1. posts a ticket;
 * 2. posts an ENABLE for that ticket on A, behind A's work;
 * 3. posts a WAIT for the ticket's completion on B, ahead of B's work.
 *
 * The device then makes the switch with no help from the CPU. If N QPs may run at once, B waits for
 * the ticket N - 1 before its own.
 */
#include "tenant/gate/turns.h"

#include "abi/transport.h"

/* The slots that a turn needs: the WAIT, one chunk, and the ENABLE that ends the turn. */
#define TURN_SLOTS 3
#define REAP_BATCH 16

static int reap(const struct gate_port *port, struct ibv_cq *cq)
{
    struct gate_completion completions[REAP_BATCH];
    int total = 0, count;

    do {
        count = port->gate->device->poll(cq, REAP_BATCH, completions);
        total += count > 0 ? count : 0;
    } while (count == REAP_BATCH);
    return total;
}

void turns_reap(struct gate_port *port)
{
    if (port->tickets_passed != port->tickets_issued)
        port->tickets_passed += reap(port, port->control.tickets);
}

static bool post_signalled(const struct gate_port *port, struct ibv_qp *qp, struct ibv_send_wr wr)
{
    struct ibv_send_wr *bad;

    wr.send_flags = IBV_SEND_SIGNALED;
    return port->gate->device->post(qp, &wr, &bad) == 0;
}

/*
 * An ENABLE carries an absolute count, so the earlier ENABLEs that this one overtakes do nothing.
 */
void turns_release_all(struct gate_port *port)
{
    port->current_qp = NULL;
    if (port->tickets_passed == port->tickets_issued ||
        port->tickets_released == port->tickets_issued)
        return;
    reap(port, port->control.releases);
    if (post_signalled(port, port->control.releaser,
                       wr_enable(port->control.control, port->tickets_issued)))
        port->tickets_released = port->tickets_issued;
}

static bool is_running(const struct gate_qp *qp)
{
    return qp && qp->timed_in_flight && qp->is_ready && !qp->is_overdue && device_room(qp);
}

void turns_begin(struct gate_batch *batch)
{
    struct gate_qp *qp = batch->qp;
    struct gate_port *port = qp->port;
    struct gate_qp *previous = port->current_qp;
    uint64_t running_qps = port->policy.running_qps;

    port->current_qp = qp;
    if (!port->control.control || !running_qps || previous == qp || !is_running(previous) ||
        report_of(port)->busy_qps <= running_qps || device_room(qp) < TURN_SLOTS)
        return;
    if (port->tickets_issued - port->tickets_passed >= GATE_TICKETS / 2)
        turns_reap(port);
    if (!post_signalled(port, port->control.control, wr_zero_wait()))
        return;

    uint32_t ticket = ++port->tickets_issued;
    batch_open(batch, previous, batch->now_ns);
    batch_add_internal(batch, wr_enable(port->control.control, ticket));
    batch_close(batch);
    batch_open(batch, qp, batch->now_ns);
    batch_add_internal(batch, wr_wait(port->control.tickets, ticket - (running_qps - 1)));
    report_of(port)->paused_qps++;
}

void turns_charge(struct gate_port *port, uint32_t cost)
{
    if (!port->control.control || !port->policy.turn_cost) {
        port->turns_owed = 0;
        return;
    }

    double taken = cost >= SMALL_TURN_COST ? 1 : (double)cost / SMALL_TURN_COST;
    double owed = (double)cost / (double)port->policy.turn_cost - taken;
    if (owed > 0)
        port->turns_owed += owed;
}

void turns_pay(struct gate_batch *batch)
{
    struct gate_port *port = batch->qp->port;

    while (port->turns_owed >= 1 && batch_has_room(batch)) {
        port->turns_owed--;
        batch_add_internal(batch, wr_zero_wait());
        report_of(port)->wait_requests++;
    }
}
