/* What the faults `loss`, `duplicate` and `reorder` do to a packet. For the engine's thread. */
#pragma once

#include "abi/transport.h"
#include "host/nic/timer.h"
#include "host/nic/udp.h"
#include "roce/packet.h"

struct port_tenant;
struct qp;

enum fate {
    FATE_PASSES,
    FATE_LOST,
    FATE_DOUBLED,
    FATE_LATE,
};

/* A packet on its way to or from a QP. The packet's payload lies within `bytes`. */
struct passage {
    struct qp *qp;
    /* Takes it the rest of the way. Returns false if it should be given again later. */
    bool (*proceed)(const struct passage *passage);
    struct heading heading;
    struct packet packet;
    const uint8_t *bytes;
    uint32_t size;
};

/* A tenant's one late packet. It follows the next that goes its way, or goes by itself soon. */
struct straggler {
    struct timer timer;
    struct passage passage;
    uint8_t bytes[GRH_BYTES + PACKET_LARGEST_BYTES];
};

/* Counts a packet for each tenant, and says what befalls it. `other` may be NULL, or the same. */
enum fate mishap_draw(struct port_tenant *tenant, struct port_tenant *other);

/* Carries the fate out. Returns as `proceed` does. */
bool mishap_befall(const struct passage *passage, enum fate fate);

/* The QP is leaving the ready states. */
void mishap_forget(struct qp *qp);
