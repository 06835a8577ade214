#include "host/nic/memory/kernel_copy.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/uio.h>

#include "host/nic/memory/mr.h"

/*
 * The work of a kernel copy, beyond a memcpy() of its bytes. Most of it is finding and pinning
 * pages.
 */
#define WORK_PER_CALL (64 * KIB)
#define WORK_PER_BYTE 2

static ssize_t call_kernel(const struct kernel_copier *copier, bool writes,
                           const struct iovec *engine_iov, size_t count, struct iovec tenant_iov)
{
    /*
     * The process may have called exec before the daemon has seen its socket close. Each call
     * therefore starts with a probe byte in the context page. After an exec the probe is unmapped,
     * and the call stops there.
     */
    struct iovec remote[] = {{(void *)copier->probe_address, 1}, tenant_iov};

    return (writes ? process_vm_writev : process_vm_readv)(copier->pid, engine_iov, count, remote,
                                                           ARRAY_SIZE(remote), 0);
}

/*
 * Writes a random cookie to the shared page and reads it back through the kernel, which succeeds
 * only if the pid and the address are right.
 */
static enum staging_cause try_access(struct memory_space *space, uint64_t page_address)
{
    uint64_t cookie = (uint64_t)arc4random() << 32 | arc4random(), echo = ~cookie;
    struct iovec tenant_iov = {
        (void *)(page_address + offsetof(struct context_page, interlock.cookie)), sizeof(echo)};

    space->page->interlock.cookie = cookie;
    process_vm_readv(space->kernel_copier.pid, &(struct iovec){&echo, sizeof(echo)}, 1, &tenant_iov,
                     1, 0);
    return echo == cookie ? STAGING_NONE : STAGING_NO_ACCESS;
}

void kernel_copy_enable(struct memory_space *space, pid_t pid, uint64_t page_address)
{
    struct kernel_copier *copier = &space->kernel_copier;

    copier->pid = pid;
    copier->probe_address = page_address + offsetof(struct context_page, interlock.probe);
    copier->cause = try_access(space, page_address);
}

bool kernel_copy_is_allowed(const struct span *span)
{
    return span->space->kernel_copier.cause == STAGING_NONE &&
           !span->space->page->interlock.is_paused &&
           ((span->region->access & IBV_ACCESS_ON_DEMAND) || !mr_has_changed_pages(span->region));
}

/*
 * The kernel copies the iovecs of one call in order, but only x86 makes the stores visible in that
 * order. Elsewhere the last byte of a WRITE takes a second call.
 */
static bool transfer(const struct span *span, bool writes, uint8_t *bytes, bool ends_write)
{
    struct kernel_copier *copier = &span->space->kernel_copier;
    uint32_t body = span->size - ends_write;
    uint8_t probe = 0;
    struct iovec engine_iov[] = {{&probe, 1}, {bytes, body}, {bytes + body, ends_write}};
    struct iovec tenant_iov = {(void *)span->address, span->size};

    errno = 0;
    if (!STORES_STAY_IN_ORDER && ends_write) {
        if (call_kernel(copier, writes, engine_iov, 2, (struct iovec){tenant_iov.iov_base, body}) !=
            1 + body)
            return false;
        atomic_thread_fence(memory_order_release);
        engine_iov[1].iov_len = 0;
        tenant_iov = (struct iovec){(void *)(span->address + body), 1};
    }
    return call_kernel(copier, writes, engine_iov, ARRAY_SIZE(engine_iov), tenant_iov) ==
           (ssize_t)tenant_iov.iov_len + 1;
}

static bool copy(const struct span *span, bool writes, uint8_t *bytes, bool ends_write)
{
    struct memory_space *space = span->space;
    struct kernel_copier *copier = &space->kernel_copier;
    struct turn *turn = &space->engine->turn;

    space->page->interlock.sequence = ++copier->sequence;

    bool is_allowed = kernel_copy_is_allowed(span);
    bool is_done = is_allowed && transfer(span, writes, bytes, ends_write);
    atomic_store_explicit(&space->page->interlock.sequence, ++copier->sequence,
                          memory_order_release);
    if (is_allowed && !is_done && (errno == EPERM || errno == ESRCH))
        copier->cause = STAGING_NO_ACCESS;
    turn->work += WORK_PER_CALL + WORK_PER_BYTE * span->size;
    turn->kernel_copies++;
    if (is_done) {
        space->tenant->counters.kernel_copied_bytes += span->size;
        mr_note_unmapped_access(span->region, span->size);
    }
    return is_done;
}

bool kernel_copy_read(const struct span *from, uint8_t *to, bool ends_write)
{
    return copy(from, false, to, ends_write);
}

bool kernel_copy_write(const struct span *to, const uint8_t *from, bool ends_write)
{
    return copy(to, true, (uint8_t *)from, ends_write);
}
