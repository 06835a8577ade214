/* A peer's grants for one region and operation, oldest first. One of them is in use. */
#pragma once

#include "fairverbs/rma.h"

#define KEYRING_SIZE 16

/* Grants are numbered as they come, and it holds those from `first` to before `end`. */
struct rma_keyring {
    uint32_t region, operation;
    uint64_t first, end, current;
    struct fv_rma_grant grants[KEYRING_SIZE];
};

/* A search tree of them. NULL is an empty one. */
struct keyrings {
    void *root;
};

/* Each returns NULL if there is none, or no memory. A ring lasts as long as the tree. */
struct rma_keyring *keyrings_find(const struct keyrings *keyrings, uint32_t region,
                                  uint32_t operation);
struct rma_keyring *keyrings_make(struct keyrings *keyrings, uint32_t region, uint32_t operation);
void keyrings_destroy(struct keyrings *keyrings);

/* Returns its number, which is the old one if the ring has it already. */
uint64_t keyring_add(struct rma_keyring *ring, const struct fv_rma_grant *grant);

/* Wipes those before that number, which is then the one in use if an older was. */
void keyring_drop_before(struct rma_keyring *ring, uint64_t number);

/* Moves on, in a circle. A denial can be forged, so it never costs a grant. */
void keyring_note_denial(struct rma_keyring *ring, uint64_t number);

static inline uint32_t keyring_count(const struct rma_keyring *ring)
{
    return ring->end - ring->first;
}

static inline const struct fv_rma_grant *keyring_current(const struct rma_keyring *ring)
{
    return &ring->grants[ring->current % KEYRING_SIZE];
}
