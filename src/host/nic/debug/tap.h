/*
 * A tap copies the packets of one user's tenants into the ring of a `fairverbs capture`. Only the
 * engine's thread attaches, detaches and writes to taps. The ring has one writer and one reader,
 * which synchronize through its `written` and `read` counts.
 */
#pragma once

#include "abi/capture.h"
#include "abi/protocol.h"
#include "host/identity/owner.h"
#include "roce/ip.h"

struct tap {
    /* Shared with the client. A wrong `read` count corrupts only that client's capture. */
    struct capture_ring *ring;
    uint64_t written; /* A private copy of the ring's count. */
    struct capture_request wanted;
    struct owner owner; /* The user who is capturing. */
};

/* The taps of one account on one port. */
struct tap_set {
    uint32_t count;
    struct tap *all[LIMIT_CAPTURES];
};

/* A packet of `size` bytes from its BTH on. Only the first `known_size` bytes are at `bytes`. */
struct captured_packet {
    struct ip_fields fields;
    const uint8_t *bytes;
    uint32_t size, known_size;
};

/* The set must have room for the tap. */
void tap_attach(struct tap *tap, struct tap_set *set);

/* Does nothing if the tap is not in the set. */
void tap_detach(struct tap *tap, struct tap_set *set);

/* Whether the capture asks for this tenant's packets, and its user may see the packets. */
bool tap_wants(const struct tap *tap, struct owner owner, const char *tenant_name);

/* Adds a packet to the ring, or counts the packet as dropped. Returns how many bytes it copied. */
uint32_t tap_write(struct tap *tap, const struct captured_packet *captured);
