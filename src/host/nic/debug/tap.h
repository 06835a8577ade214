/* A tap copies the packets of one user's tenants into a capture's ring. */
#pragma once

#include "abi/capture.h"
#include "abi/owner.h"
#include "abi/protocol.h"
#include "roce/ip.h"

struct tap {
    struct capture_ring *ring; /* The client's. A wrong `read` spoils only its own capture. */
    uint64_t written;
    struct capture_request wanted;
    struct owner owner;
};

/* The taps of one account on one port. */
struct tap_set {
    uint32_t count;
    struct tap *all[LIMIT_CAPTURES];
};

/* A packet from its BTH on, of which only the first `known_size` bytes need be at `bytes`. */
struct captured_packet {
    struct ip_fields fields;
    const uint8_t *bytes;
    uint32_t size, known_size;
};

/* Only the engine's thread calls these functions. */

/* The set must have room for the tap. */
void tap_attach(struct tap *tap, struct tap_set *set);

/* Does nothing if the tap is not in the set. */
void tap_detach(struct tap *tap, struct tap_set *set);

/* Whether the capture asks for this tenant's packets, and its user may see the packets. */
bool tap_wants(const struct tap *tap, struct owner owner, const char *tenant_name);

/* Adds a packet to the ring, or counts the packet as dropped. Returns how many bytes it copied. */
uint32_t tap_write(struct tap *tap, const struct captured_packet *captured);
