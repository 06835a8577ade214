#include "host/nic/debug/packet_hook.h"

#define REORDER_DELAY_NS MILLISECOND

static enum packet_action choose_action(struct faults *faults)
{
    bool is_lost = fault_rule_count(&faults->loss);
    bool is_duplicated = fault_rule_count(&faults->duplicate);
    bool is_delayed = fault_rule_count(&faults->reorder);

    return is_lost         ? PACKET_ACTION_DROP
           : is_duplicated ? PACKET_ACTION_DUPLICATE
           : is_delayed    ? PACKET_ACTION_DELAY
                           : PACKET_ACTION_PASS;
}

enum packet_action packet_hook_choose_action(struct packet_hook *hook, struct packet_hook *other)
{
    enum packet_action first = choose_action(hook->faults);
    enum packet_action second = other && other != hook && first != PACKET_ACTION_DROP
                                    ? choose_action(other->faults)
                                    : PACKET_ACTION_PASS;

    return second == PACKET_ACTION_PASS ? first : second;
}

void packet_hook_forget(struct packet_hook *hook, const struct qp *qp)
{
    if (hook->delayed.transit.qp != qp)
        return;
    hook->delayed.transit.qp = NULL;
    timer_cancel(&hook->engine->timers, &hook->delayed.timer);
}

static void release(struct packet_hook *hook)
{
    struct packet_in_transit transit = hook->delayed.transit;

    packet_hook_forget(hook, transit.qp);
    transit.forward(&transit);
}

static void release_on_timeout(struct timer *timer)
{
    struct packet_hook *hook = container_of(timer, struct packet_hook, delayed.timer);
    struct packet_in_transit transit = hook->delayed.transit;

    release(hook);
    if (transit.flush)
        transit.flush(transit.qp);
}

static void delay(struct packet_hook *hook, const struct packet_in_transit *transit)
{
    struct delayed_packet *delayed = &hook->delayed;

    delayed->transit = *transit;
    delayed->transit.bytes = memcpy(delayed->bytes, transit->bytes, transit->size);
    delayed->transit.packet.payload = delayed->bytes + (transit->packet.payload - transit->bytes);
    delayed->timer.fire = release_on_timeout;
    timer_set(&hook->engine->timers, &delayed->timer, hook->engine->now_ns + REORDER_DELAY_NS);
}

bool packet_hook_apply(struct packet_hook *hook, const struct packet_in_transit *transit,
                       enum packet_action action)
{
    const struct packet_in_transit *delayed = &hook->delayed.transit;

    if (action == PACKET_ACTION_DROP)
        return true;
    if (action == PACKET_ACTION_DELAY && !delayed->qp) {
        delay(hook, transit);
        return true;
    }
    if (!transit->forward(transit))
        return false;
    if (action == PACKET_ACTION_DUPLICATE)
        transit->forward(transit);
    if (delayed->qp == transit->qp && delayed->forward == transit->forward)
        release(hook);
    return true;
}

static bool is_wanted_by(const struct packet_hook *hook, const struct tap *tap)
{
    return tap_wants(tap, hook->owner, hook->tenant_name);
}

bool packet_hook_is_tapped(const struct packet_hook *hook)
{
    for (uint32_t i = 0; i < hook->taps->count; i++) {
        if (is_wanted_by(hook, hook->taps->all[i]))
            return true;
    }
    return false;
}

static bool is_recorded_by(const struct packet_hook *hook, const struct tap *tap)
{
    for (uint32_t i = 0; i < hook->taps->count; i++) {
        if (hook->taps->all[i] == tap)
            return is_wanted_by(hook, tap);
    }
    return false;
}

/* Skips the taps to which `recorded` has already given the packet. `recorded` may be NULL. */
static void record(const struct packet_hook *hook, const struct packet_hook *recorded,
                   const struct captured_packet *captured)
{
    for (uint32_t i = 0; i < hook->taps->count; i++) {
        struct tap *tap = hook->taps->all[i];

        if (is_wanted_by(hook, tap) && !(recorded && is_recorded_by(recorded, tap)))
            hook->engine->turn.work += WORK_PER_REQUEST + 2 * tap_write(tap, captured);
    }
}

void packet_hook_record(const struct packet_hook *hook, const struct packet_hook *other,
                        const struct captured_packet *captured)
{
    record(hook, NULL, captured);
    if (other)
        record(other, hook, captured);
}
