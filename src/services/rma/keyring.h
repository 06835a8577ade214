/*
 * A peer's grants for one region and operation, oldest first. Holding several lets transfers
 * continue across a rekey. Only the thread that owns the endpoint calls this module.
 */
#pragma once

#include "fairverbs/rma.h"

#define KEYRING_SIZE 16

/* Grants are numbered as they are added. The ring holds [first, end), and `current` is in use. */
struct rma_keyring {
    uint32_t region, operation;
    uint64_t first, end, current;
    struct fv_rma_grant grants[KEYRING_SIZE];
};

/* A search tree of keyrings, which is empty when zeroed. */
struct keyrings {
    void *root;
};

/* They return NULL if there is no such ring, or no memory. A ring lasts as long as the tree. */
struct rma_keyring *keyrings_find(const struct keyrings *keyrings, uint32_t region,
                                  uint32_t operation);
struct rma_keyring *keyrings_make(struct keyrings *keyrings, uint32_t region, uint32_t operation);
void keyrings_destroy(struct keyrings *keyrings);

/* Returns the grant's number. A grant that the ring already holds keeps its number. */
uint64_t keyring_add(struct rma_keyring *ring, const struct fv_rma_grant *grant);

/* Wipes the grants before `number`, and moves `current` up to it if necessary. */
void keyring_drop_before(struct rma_keyring *ring, uint64_t number);

/* Moves on to the next grant, wrapping around. A denial can be forged, so no grant is dropped. */
void keyring_note_denial(struct rma_keyring *ring, uint64_t number);

static inline uint32_t keyring_count(const struct rma_keyring *ring)
{
    return ring->end - ring->first;
}

static inline const struct fv_rma_grant *keyring_current(const struct rma_keyring *ring)
{
    return &ring->grants[ring->current % KEYRING_SIZE];
}
