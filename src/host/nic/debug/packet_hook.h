/*
 * The one hook through which the data path lets injected faults and captures see a tenant's
 * packets. The data path tests packet_hook_is_active(), and calls nothing else here while the hook
 * is inactive. An active hook can drop, duplicate or delay a packet, and copies packets to the
 * taps.
 *
 * Only the engine's thread calls these functions. A parameter named `other` is the hook of the
 * tenant at the packet's other end. It is NULL if that end is on another host, and may equal
 * `hook`.
 */
#pragma once

#include "host/nic/debug/faults.h"
#include "host/nic/debug/tap.h"
#include "host/nic/engine/engine.h"
#include "roce/address_vector.h"
#include "roce/packet.h"

struct qp;

enum packet_action {
    PACKET_ACTION_PASS,
    PACKET_ACTION_DROP,
    PACKET_ACTION_DUPLICATE,
    PACKET_ACTION_DELAY,
};

/* A packet on its way to or from a QP. The packet's payload lies within `bytes`. */
struct packet_in_transit {
    struct qp *qp;
    /* Delivers or sends the packet. Returns false if the caller should try again later. */
    bool (*forward)(const struct packet_in_transit *transit);
    /*
     * Called after `forward` if a timer releases the packet, because no turn's end will flush it.
     * May be NULL.
     */
    void (*flush)(struct qp *qp);
    struct address_vector av;
    struct packet packet;
    const uint8_t *bytes;
    uint32_t size;
};

/*
 * A tenant has at most one delayed packet. The packet is released after the next packet in the same
 * direction, or when the timer fires.
 */
struct delayed_packet {
    struct timer timer;
    struct packet_in_transit transit;
    uint8_t bytes[GRH_BYTES + PACKET_MAX_BYTES];
};

/* The hook of one tenant on one port. */
struct packet_hook {
    struct engine *engine;
    struct faults *faults;
    const struct tap_set *taps; /* The taps of the tenant's account. */
    const char *tenant_name;
    struct owner owner;
    struct delayed_packet delayed;
};

static inline bool packet_hook_has_faults(const struct packet_hook *hook)
{
    const struct faults *faults = hook->faults;

    return faults->loss.effect || faults->duplicate.effect || faults->reorder.effect ||
           hook->delayed.transit.qp;
}

/* A hook becomes active only in an engine_call(), so a QP may cache the answer for one epoch. */
static inline bool packet_hook_is_active(const struct packet_hook *hook)
{
    return hook->taps->count || packet_hook_has_faults(hook);
}

/*
 * Counts a packet against the faults of both tenants, and returns what is to happen to the packet.
 */
enum packet_action packet_hook_choose_action(struct packet_hook *hook, struct packet_hook *other);

/* `hook` belongs to the tenant of `transit->qp`. Returns false if `transit->forward` did. */
bool packet_hook_apply(struct packet_hook *hook, const struct packet_in_transit *transit,
                       enum packet_action action);

/* Drops the QP's delayed packet. Call this when the QP leaves the ready states. */
void packet_hook_forget(struct packet_hook *hook, const struct qp *qp);

/* Whether any tap wants the tenant's packets. */
bool packet_hook_is_tapped(const struct packet_hook *hook);

/* Copies the packet once to each tap that wants either tenant's packets. */
void packet_hook_record(const struct packet_hook *hook, const struct packet_hook *other,
                        const struct captured_packet *captured);
