#include "services/rma/keyring.h"

#include <search.h>
#include <stdlib.h>

#include "services/rma/cipher.h"

static int compare(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct rma_keyring, first));
}

struct rma_keyring *keyrings_find(const struct keyrings *keyrings, uint32_t region,
                                  uint32_t operation)
{
    struct rma_keyring **found = tfind((uint32_t[]){region, operation}, &keyrings->root, compare);

    return found ? *found : NULL;
}

struct rma_keyring *keyrings_make(struct keyrings *keyrings, uint32_t region, uint32_t operation)
{
    struct rma_keyring *ring = keyrings_find(keyrings, region, operation);

    if (ring || !(ring = calloc(1, sizeof(*ring))))
        return ring;
    ring->region = region;
    ring->operation = operation;
    if (tsearch(ring, &keyrings->root, compare))
        return ring;
    free(ring);
    return NULL;
}

static void destroy_ring(void *ring)
{
    explicit_bzero(ring, sizeof(struct rma_keyring));
    free(ring);
}

void keyrings_destroy(struct keyrings *keyrings)
{
    tdestroy(keyrings->root, destroy_ring);
    keyrings->root = NULL;
}

uint64_t keyring_add(struct rma_keyring *ring, const struct fv_rma_grant *grant)
{
    for (uint64_t number = ring->first; number < ring->end; number++) {
        const struct fv_rma_grant *held = &ring->grants[number % KEYRING_SIZE];

        if (held->client == grant->client && aes_blocks_equal(&held->key, &grant->key))
            return number;
    }
    if (keyring_count(ring) == KEYRING_SIZE)
        keyring_drop_before(ring, ring->first + 1);
    ring->grants[ring->end % KEYRING_SIZE] = *grant;
    return ring->end++;
}

void keyring_drop_before(struct rma_keyring *ring, uint64_t number)
{
    for (; ring->first < number; ring->first++)
        WIPE(ring->grants[ring->first % KEYRING_SIZE]);
    ring->current = max_u64(ring->current, ring->first);
}

void keyring_note_denial(struct rma_keyring *ring, uint64_t number)
{
    if (number == ring->current)
        ring->current = number + 1 < ring->end ? number + 1 : ring->first;
}
