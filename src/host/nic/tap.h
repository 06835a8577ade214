/* A tap copies the packets of one user's tenants into a capture's ring. */
#pragma once

#include "abi/capture.h"
#include "host/nic/port.h"
#include "roce/ip.h"

struct tap {
    struct capture_ring *ring; /* The client's. A wrong `read` spoils only its own capture. */
    uint64_t written;
    struct capture_request wanted;
    struct owner owner;
};

/* All of these run on the engine's thread. */

/* The account must have room for it. */
void tap_attach(struct tap *tap, struct port_account *account);
/* Does nothing if it is not attached there. */
void tap_detach(struct tap *tap, struct port_account *account);

/* Whether any tap takes the tenant's packets. */
bool tap_covers(const struct port_tenant *tenant);

/* A packet from its BTH on, of which only the first `known_size` bytes need be at `bytes`. */
struct captured_packet {
    struct ip_fields fields;
    const uint8_t *bytes;
    uint32_t size, known_size;
};

/* Gives it once to each tap of either tenant. `other` may be NULL. */
void tap_record(const struct captured_packet *captured, const struct port_tenant *tenant,
                const struct port_tenant *other);
