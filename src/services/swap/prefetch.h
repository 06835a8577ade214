/* Reading ahead of sequential faults. All is under the store's lock. */
#pragma once

#include "services/swap/span.h"

/* Notes a read. Returns whether it has started a prefetch, for traffic_hand_over(). */
bool prefetch_follow(const struct swap_span *span);

/* Decrypts those of `pages` that were read ahead, and returns those that are authentic. */
uint32_t prefetch_take(struct swap_span *span, uint32_t pages);

/* Before they change. */
void prefetch_forget(const struct swap_span *span, uint32_t pages);
