/*
 * MADV_WIPEONFORK for pages that map one of our memfds, shared or privately. The kernel takes that
 * advice only for anonymous memory, so the library remembers it, by file and offset, and wipes the
 * pages in the child itself. Any thread may call these functions.
 */
#pragma once

#include "tenant/memory/maps.h"

/* Gives or withdraws the advice for a range that seems anonymous. Returns false if it cannot. */
bool wipe_on_fork_advise(uint64_t start, uint64_t end, bool wipes);

bool wipe_on_fork_applies(const struct mapping *mapping);

/* Anonymous memory has taken the place of the mapping, and the kernel can take over. */
void wipe_on_fork_pass_to_kernel(const struct mapping *former);

/* In the child of a fork: replaces the pages that have the advice by zeros. */
void wipe_on_fork_in_child(void);
