#include "host/nic/packet_fault.h"

#include "host/nic/link.h"
#include "host/nic/qp.h"

#define REORDER_DELAY_NS MILLISECOND

static enum packet_action draw(struct faults *faults)
{
    bool is_lost = fault_rule_count(&faults->loss);
    bool is_doubled = fault_rule_count(&faults->duplicate);
    bool is_late = fault_rule_count(&faults->reorder);

    return is_lost      ? PACKET_ACTION_DROP
           : is_doubled ? PACKET_ACTION_DUPLICATE
           : is_late    ? PACKET_ACTION_DELAY
                        : PACKET_ACTION_PASS;
}

enum packet_action packet_fault_draw(struct port_tenant *tenant, struct port_tenant *other)
{
    enum packet_action first = draw(&tenant->faults);
    enum packet_action second = other && other != tenant && first != PACKET_ACTION_DROP
                                    ? draw(&other->faults)
                                    : PACKET_ACTION_PASS;

    return second == PACKET_ACTION_PASS ? first : second;
}

static void release(struct delayed_packet *delayed)
{
    struct packet_in_transit transit = delayed->transit;

    packet_fault_forget(transit.qp);
    transit.proceed(&transit);
}

static void release_by_itself(struct timer *timer)
{
    struct delayed_packet *delayed = container_of(timer, struct delayed_packet, timer);
    struct link *link = delayed->transit.qp->context->tenant->port->link;

    release(delayed);
    if (link)
        outbox_flush(&link->outbox);
}

static void hold(struct delayed_packet *delayed, const struct packet_in_transit *transit)
{
    struct engine *engine = transit->qp->context->engine;

    delayed->transit = *transit;
    delayed->transit.bytes = memcpy(delayed->bytes, transit->bytes, transit->size);
    delayed->transit.packet.payload = delayed->bytes + (transit->packet.payload - transit->bytes);
    delayed->timer.fire = release_by_itself;
    timer_set(&engine->timers, &delayed->timer, engine->now_ns + REORDER_DELAY_NS);
}

bool packet_fault_apply(const struct packet_in_transit *transit, enum packet_action action)
{
    struct delayed_packet *delayed = &transit->qp->context->tenant->delayed;

    if (action == PACKET_ACTION_DROP)
        return true;
    if (action == PACKET_ACTION_DELAY && !delayed->transit.qp) {
        hold(delayed, transit);
        return true;
    }
    if (!transit->proceed(transit))
        return false;
    if (action == PACKET_ACTION_DUPLICATE)
        transit->proceed(transit);
    if (delayed->transit.qp == transit->qp && delayed->transit.proceed == transit->proceed)
        release(delayed);
    return true;
}

void packet_fault_forget(struct qp *qp)
{
    struct delayed_packet *delayed = &qp->context->tenant->delayed;

    if (delayed->transit.qp != qp)
        return;
    delayed->transit.qp = NULL;
    timer_cancel(&qp->context->engine->timers, &delayed->timer);
}
