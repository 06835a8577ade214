/* Creates the memfds that a client shares with the daemon. The module has no state. */
#pragma once

#include <stdint.h>

/*
 * Creates a sealable, close-on-exec memfd of `size` bytes. `flags` adds MFD_* flags. Returns the
 * memfd or a negative errno.
 */
int shared_memory_create(const char *name, uint64_t size, unsigned flags);

/* Like shared_memory_create(), but also maps the memfd at `*start` and allocates every page. */
int shared_memory_allocate(uint64_t size, void **start);

/*
 * For a forked child: replaces a shared mapping with private zeroed pages, so that the child cannot
 * disturb the parent's memory.
 */
void shared_memory_disown(void *start, uint64_t size);
