/*
 * Packets that have come and wait for their QP's turn. The socket is emptied at once, and only
 * headers are read, so that the queue forms here, where it is served fairly, and not in the kernel.
 *
 * A packet stays in the large buffer that it landed in. Only when those run short is it copied, so
 * that a tenant who is slow to take its packets cannot keep them all.
 */
#pragma once

#include "base/list.h"
#include "host/nic/udp.h"
#include "roce/packet.h"

#define INBOX_BATCH 4 /* The datagrams that one system call takes. */
#define INBOX_LANDINGS 48
#define INBOX_PARCELS 8192

struct port_tenant;

struct landing {
    struct list link;
    uint32_t users;
    uint8_t bytes[64 * KIB];
};

/* One packet. */
struct parcel {
    struct list link;
    struct port_tenant *tenant;
    struct landing *landing; /* NULL if its bytes are in `copy`. */
    struct heading heading;
    const uint8_t *bytes;
    uint32_t size;
    struct packet packet;
    bool is_opened; /* It has been checked, and its QP has begun on it. */
    uint8_t copy[PACKET_LARGEST_BYTES];
};

/* Free things are reused newest first, so memory is touched only as queues grow. */
struct inbox {
    struct list free_landings, free_parcels;
    uint32_t landings_in_use, parcels_in_use, parcels_ever_used;
    struct landing landings[INBOX_LANDINGS];
    struct parcel parcels[INBOX_PARCELS];
};

void inbox_init(struct inbox *inbox);

/* A batch of them can always be had. */
struct landing *inbox_take_landing(struct inbox *inbox);
void inbox_release_landing(struct inbox *inbox, struct landing *landing);

/* A packet that has been read. */
struct arrived {
    struct landing *landing; /* Where it still lies. With NULL, it is copied. */
    const struct heading *heading;
    const uint8_t *bytes;
    uint32_t size;
    struct packet packet;
};

/* NULL if the tenant has as many waiting as there is room left for. */
struct parcel *inbox_keep(struct inbox *inbox, struct port_tenant *tenant,
                          const struct arrived *arrived);
void inbox_discard(struct inbox *inbox, struct parcel *parcel);
