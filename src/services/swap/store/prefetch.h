/*
 * Reads ahead of sequential faults. Three small reads in sequence by one application start reads of
 * the rest of the extent and the next two extents. The ciphertext waits in a direct-mapped cache of
 * PREFETCH_JOBS extents. The caller holds the store's lock.
 */
#pragma once

#include "services/swap/store/span.h"

/*
 * Records a read. Returns true if it started a prefetch; the caller must then call
 * traffic_arm_cq().
 */
bool prefetch_follow(const struct swap_span *span);

/*
 * Decrypts the `pages` that were read ahead, and returns those that are authentic. May drop the
 * lock.
 */
uint32_t prefetch_take(struct swap_span *span, uint32_t pages);

/* Invalidates pages that are about to change. */
void prefetch_forget(const struct swap_span *span, uint32_t pages);
