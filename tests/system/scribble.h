/* Simulates a tenant's stray stores into its own rings and doorbells. The module has no state. */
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

/* Finds the mappings that hold this process's queues and doorbells. Asserts that there are some. */
struct shared_memory shared_memory_find(void);

/*
 * First corrupts single bytes of the entries in use, which mostly leaves the entries published.
 * Then overwrites everything.
 */
void scribble_over(const struct shared_memory *shared, uint64_t seed);
