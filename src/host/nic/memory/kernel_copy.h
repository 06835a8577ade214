/*
 * The engine's own copies to and from a tenant's unmapped memory, by process_vm_readv() and
 * process_vm_writev(). They need no thread of the tenant's, but a page fault in the tenant makes
 * the engine wait. So they are only for operators, who could stop the daemon anyway.
 *
 * A copy that fails or is refused is left to the staged path, where the tenant decides its fate.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/uio.h>

#include "host/nic/memory/space.h"

/*
 * Checks that the daemon can read the process, which says that it has mapped its context page at
 * `page_address`. The outcome is in the space's `kernel_copier.cause`. A session thread calls this.
 */
void kernel_copy_enable(struct memory_space *space, pid_t pid, uint64_t page_address);

/* Whether a kernel copy of an unmapped span is worth trying. */
bool kernel_copy_is_allowed(const struct span *span);

/* Each copies all of the span or returns false. With `ends_write`, the last byte lands last. */
bool kernel_copy_read(const struct span *from, uint8_t *to, bool ends_write);
bool kernel_copy_write(const struct span *to, const uint8_t *from, bool ends_write);
