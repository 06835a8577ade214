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

#include "abi/protocol.h"

struct command;
struct span;

struct kernel_copier {
    _Atomic enum staging_cause cause; /* STAGING_NONE while kernel copies are made. */
    pid_t pid;
    uint64_t probe_address; /* In the tenant: see struct kernel_copy_interlock. */
    uint32_t sequence;
};

/* Answers REQUEST_KERNEL_COPIES. */
int kernel_copy_enable(const struct command *command);

/* Whether a kernel copy of an unmapped span is worth trying. */
bool kernel_copy_is_open(const struct span *span);

/* Each copies all of the span or returns false. With `ends_write`, the last byte lands last. */
bool kernel_copy_read(const struct span *from, uint8_t *to, bool ends_write);
bool kernel_copy_write(const struct span *to, const uint8_t *from, bool ends_write);
