/*
 * Copies to and from a tenant's unmapped memory with process_vm_readv() and process_vm_writev().
 * These need no thread in the tenant, but a page fault in the tenant makes the engine wait. So only
 * operators get kernel copies, since an operator could stop the daemon anyway.
 *
 * If a kernel copy fails or is not allowed, the caller falls back to the staged path, where the
 * tenant's library decides whether the access is an error.
 *
 * Only the engine's thread copies. `struct kernel_copy_interlock` keeps the copies away from pages
 * that the library is about to change.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "host/nic/memory/space.h"

/*
 * Checks that the daemon can read the process, which claims to have mapped its context page at
 * `page_address`. Leaves the result in the space's `kernel_copier.cause`. A session thread calls
 * this.
 */
void kernel_copy_enable(struct memory_space *space, pid_t pid, uint64_t page_address);

/* Whether a kernel copy of an unmapped span is worth trying. */
bool kernel_copy_is_allowed(const struct span *span);

/*
 * Each function copies the whole span or returns false. With `ends_write`, the last byte lands
 * last.
 */
bool kernel_copy_read(const struct span *from, uint8_t *to, bool ends_write);
bool kernel_copy_write(const struct span *to, const uint8_t *from, bool ends_write);
