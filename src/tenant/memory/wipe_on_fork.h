/*
 * Emulates MADV_WIPEONFORK for pages that map one of the library's memfds, shared or privately. The
 * kernel accepts that advice only for anonymous memory. So the library records it by file and
 * offset, and wipes the pages in the child itself.
 *
 * Any thread may call these functions. A spinlock serializes changes to the table, which is read
 * without that lock.
 */
#pragma once

#include "tenant/memory/maps.h"

/* Gives or withdraws the advice for a range that seems anonymous. Returns false if it cannot. */
bool wipe_on_fork_advise(uint64_t start, uint64_t end, bool wipes);

/* Whether any part of the mapping has the advice. */
bool wipe_on_fork_applies(const struct mapping *mapping);

/* Call when anonymous memory has replaced the mapping. Gives the recorded advice to the kernel. */
void wipe_on_fork_pass_to_kernel(const struct mapping *former);

/* In the child of a fork: replaces the pages that have the advice by zeros. */
void wipe_on_fork_in_child(void);
