/*
 * The reserve is a locked mapping of a memfd, and a slice is freed by punching a hole in the file.
 * munmap() would not do, because it waits for the probe's blocked page fault.
 */
#include "base/os/memory_reserve.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/thread.h"
#include "base/util.h"

#define SLICE_BYTES (512 * KIB)
#define SMALLEST_PAGE_BYTES 4096
#define PROBE_SLICE 0
#define TICK_NS (100 * MILLISECOND)
/* On a host whose swap works, an allocation seldom waits this long. */
#define STALL_NS SECOND
/* For this long after a release, the reserve is not refilled, and a short wait is a stall too. */
#define SHORTAGE_NS (3 * SECOND)
#define SHORT_STALL_NS (TICK_NS / 2)

static struct {
    int fd;
    volatile uint8_t *bytes;
    size_t slices;
    atomic_size_t full_slices;            /* The slices from 1 to this number are in memory. */
    _Atomic uint64_t allocating_since_ns; /* NEVER between allocations. */
    _Atomic uint64_t shortage_until_ns;
} reserve;

static void fill(size_t slice)
{
    for (size_t at = 0; at < SLICE_BYTES; at += SMALLEST_PAGE_BYTES) {
        reserve.allocating_since_ns = clock_now_ns();
        reserve.bytes[slice * SLICE_BYTES + at] = 0;
    }
    reserve.allocating_since_ns = NEVER;
}

static void empty(size_t slice)
{
    fallocate(reserve.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)(slice * SLICE_BYTES),
              SLICE_BYTES);
}

static bool is_memory_short(void)
{
    return clock_now_ns() < reserve.shortage_until_ns;
}

void memory_reserve_release(size_t bytes)
{
    reserve.shortage_until_ns = clock_now_ns() + SHORTAGE_NS;
    for (size_t freed = 0, last; freed < bytes && (last = reserve.full_slices);) {
        if (atomic_compare_exchange_strong(&reserve.full_slices, &last, last - 1)) {
            empty(last);
            freed += SLICE_BYTES;
        }
    }
}

static void refill_one_slice(void)
{
    size_t last = reserve.full_slices, next = last + 1;

    if (last == reserve.slices || is_memory_short())
        return;
    fill(next);
    if (!atomic_compare_exchange_strong(&reserve.full_slices, &last, next))
        empty(next); /* A release has begun meanwhile. */
}

static void *run_probe(void *unused)
{
    for (;; clock_sleep(TICK_NS)) {
        fill(PROBE_SLICE);
        empty(PROBE_SLICE);
        refill_one_slice();
    }
    return unused;
}

/* This thread must never need memory. */
static void *run_releaser(void *unused)
{
    for (;; clock_sleep(TICK_NS)) {
        uint64_t stalled_ns = clock_now_ns() - (is_memory_short() ? SHORT_STALL_NS : STALL_NS);

        if (reserve.allocating_since_ns < stalled_ns)
            memory_reserve_release(SLICE_BYTES);
    }
    return unused;
}

int memory_reserve_start(size_t bytes)
{
    size_t size = align_up(bytes, SLICE_BYTES) + SLICE_BYTES;
    pthread_t thread;

    reserve.fd = memfd_create("fairverbs-reserve", MFD_CLOEXEC);
    if (reserve.fd < 0 || ftruncate(reserve.fd, (off_t)size))
        return -errno;

    void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, reserve.fd, 0);
    if (mapping == MAP_FAILED || madvise(mapping, size, MADV_DONTFORK))
        return -errno;
    madvise(mapping, size, MADV_NOHUGEPAGE); /* A huge page would span several slices. */
    reserve.bytes = mapping;
    reserve.slices = size / SLICE_BYTES - 1;
    while (reserve.full_slices < reserve.slices)
        refill_one_slice();

    int error = thread_start_quiet(&thread, "memory-probe", run_probe, NULL);
    return error ? error : thread_start_quiet(&thread, "memory-release", run_releaser, NULL);
}
