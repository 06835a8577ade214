/* The memfds that a client shares with the daemon. */
#pragma once

#include <stdint.h>

/* A sealable, close-on-exec memfd of `size` bytes, with more MFD_* flags. Returns it or -errno. */
int shared_memory_create(const char *name, uint64_t size, unsigned flags);

/* The same, filled with zeros and mapped at `*start`. */
int shared_memory_allocate(uint64_t size, void **start);

/* In a child of fork: swaps the mapping for zeros of its own, so that the parent's are left alone.
 */
void shared_memory_disown(void *start, uint64_t size);
