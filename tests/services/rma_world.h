/* A target and two clients on the simulated network, and a record of the packets between them. */
#pragma once

#include "bench/simulator/rma_node.h"
#include "services/pattern.h"
#include "services/require.h"

#define REGION 7
#define REGION_BYTES (64 * KIB)
#define REGION_SEED 1
#define ALL_OPERATIONS (FV_RMA_READ | FV_RMA_WRITE | FV_RMA_REKEY)
#define TIMEOUT_NS MILLISECOND
#define MAX_SEEN 256

struct seen {
    struct node *to;
    struct datagram datagram;
    union {
        struct rma_header header;
        uint8_t bytes[MAX_MTU_BYTES];
    };
};

extern struct world {
    struct fabric fabric;
    struct rma_node target, client, other;
    struct fv_rma_peer *peer, *other_peer;
    struct fv_rma_options options;
    struct fv_rma_key key;
    uint8_t region[REGION_BYTES], buffer[REGION_BYTES];
    uint32_t held_kinds; /* A bit for each kind of packet that is recorded, and not delivered. */
    uint32_t seen_count;
    struct seen seen[MAX_SEEN]; /* The latest packets. */
} world;

/* Fills the region with its pattern, and the buffer with POISON. */
void world_open(uint32_t seed, uint32_t mtu_bytes, struct fv_rma_options options);

/* Lets everything finish, and requires that nothing has leaked. */
void world_close(void);

/* The new target has the same memory and key. */
void world_restart_target(void);

/* Derives the client's grant from the world's key. */
struct fv_rma_grant world_grant(uint32_t operation);

/* Submits a command from the client, on the world's buffer. */
void world_submit(struct fv_rma_grant grant, uint64_t offset, size_t size);

/* Runs until the client has a completion, which must come within three timeouts. */
struct fv_rma_completion world_await(void);

/* The latest packet of that kind. */
struct seen world_last(enum rma_kind kind);

/* Delivers a packet, and lets a little time pass. */
void world_inject(const struct seen *packet);

static inline bool world_is_untouched(void)
{
    return pattern_holds(world.region, REGION_BYTES, REGION_SEED);
}
