/* A tenant's stray stores into its own rings and doorbells. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct shared_memory {
    struct {
        uint8_t *bytes;
        size_t size;
    } mappings[64];
    size_t count;
};

/* The mappings in which this process has queues or doorbells. Asserts that there are some. */
struct shared_memory shared_memory_find(void);

/* Spoils single bytes of the entries in use, which mostly leaves them published, and then all. */
void scribble_over(const struct shared_memory *shared, uint64_t seed);
