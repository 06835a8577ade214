/* A key never reaches pages that the program mapped after the registration. */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "fixture/kernel.h"
#include "fixture/old_key.h"

#define SIZE (64 * KIB)
#define ODD_MARGIN 67
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)
#define MOVE_TO (MREMAP_MAYMOVE | MREMAP_FIXED)

enum call_style {
    BY_FUNCTION, /* libc's function of that name. */
    BY_SYSCALL,  /* libc's syscall(). */
    BY_ASSEMBLY,
};

enum extent {
    WHOLE,
    MIDDLE, /* The second quarter and the third. */
    END,    /* The second half. */
};

struct change {
    const char *name;
    uint8_t *(*obtain)(void); /* Returns SIZE bytes of whole pages. */
    /* Puts other read-write pages in place of this part of the memory. */
    void (*replace)(uint8_t *bytes, size_t size);
    enum call_style call_style;
    enum extent extent;
};

struct variant {
    const char *name;
    size_t margin; /* The bytes at each end of the pages that the region leaves out. */
    bool forks_before;
    bool forks_after;
    /* The changes by syscall() repeat other changes, so only two variants run them. */
    bool includes_syscall;
};

static const struct change *change;
static const struct variant *variant;
static void *plugin;

/*
 * Makes a system call in the change's call style. `by_function` is evaluated only for BY_FUNCTION.
 */
#define CALL(by_function, number, ...)                       \
    (change->call_style == BY_FUNCTION ? (long)(by_function) \
                                       : call_by_number(number, (const long[6]){__VA_ARGS__}))

static long call_by_number(long number, const long with[6])
{
    if (change->call_style == BY_ASSEMBLY)
        return raw_syscall(number, with);
    return syscall(number, with[0], with[1], with[2], with[3], with[4], with[5]);
}

static uint8_t *obtain_private(void)
{
    return private_pages(SIZE);
}

static uint8_t *obtain_shared(void)
{
    return memory_map(SIZE, MAP_SHARED, memfd_new(SIZE));
}

/* The mmap is a raw system call, so the library can learn of the change only from the unmapping. */
static void fill_hole(uint8_t *bytes, size_t size)
{
    long result =
        RAW_SYSCALL(SYS_mmap, (long)bytes, size, READ_WRITE, PRIVATE | MAP_FIXED_NOREPLACE, -1);

    if (result == -EEXIST) {
        /* The usual clean-up would unmap the other thread's pages. */
        print_message("another thread's mapping took the address\n");
        _exit(EXIT_SKIPPED);
    }
    assert_ptr_equal(result, bytes);
}

static void unmap(uint8_t *bytes, size_t size)
{
    assert_int_equal(CALL(munmap(bytes, size), SYS_munmap, (long)bytes, size), 0);
    fill_hole(bytes, size);
}

static void map_over(uint8_t *bytes, size_t size)
{
    assert_ptr_equal(CALL(mmap(bytes, size, READ_WRITE, PRIVATE | MAP_FIXED, -1, 0), SYS_mmap,
                          (long)bytes, size, READ_WRITE, PRIVATE | MAP_FIXED, -1),
                     bytes);
}

static void discard(uint8_t *bytes, size_t size)
{
    assert_int_equal(
        CALL(madvise(bytes, size, MADV_DONTNEED), SYS_madvise, (long)bytes, size, MADV_DONTNEED),
        0);
}

static void discard_by_pidfd(uint8_t *bytes, size_t size)
{
    const struct iovec range = {bytes, size};
    int pidfd = (int)syscall(SYS_pidfd_open, getpid(), 0);
    long result = CALL(process_madvise(pidfd, &range, 1, MADV_DONTNEED, 0), SYS_process_madvise,
                       pidfd, (long)&range, 1, MADV_DONTNEED);

    skip_if(result == -1, "process_madvise cannot discard pages here");
    assert_int_equal(result, size);
    expect_bytes(bytes, size, 0);
    close(pidfd);
}

static uint8_t *obtain_half_of_a_memfd(void)
{
    return memory_map(SIZE, MAP_SHARED, memfd_new(2 * SIZE));
}

static void show_other_half(uint8_t *bytes, size_t size)
{
    const size_t page = SIZE / page_size();

    assert_int_equal(CALL(remap_file_pages(bytes, size, 0, page, 0), SYS_remap_file_pages,
                          (long)bytes, size, 0, page),
                     0);
}

static void remap(uint8_t *from, size_t size, int flags, uint8_t *to)
{
    assert_ptr_equal(CALL(mremap(from, size, size, flags, to), SYS_mremap, (long)from, size, size,
                          flags, (long)to),
                     to);
}

static void remap_away(uint8_t *bytes, size_t size)
{
    uint8_t *elsewhere = private_pages(size);

    remap(bytes, size, MOVE_TO, elsewhere);
    fill_hole(bytes, size);
    expect_bytes(elsewhere + ODD_MARGIN, size - 2 * ODD_MARGIN, OLD_BYTE);
}

static void remap_away_leaving_the_mapping(uint8_t *bytes, size_t size)
{
    uint8_t *elsewhere = private_pages(size);

    remap(bytes, size, MOVE_TO | MREMAP_DONTUNMAP, elsewhere);
    expect_bytes(bytes, size, 0);
    expect_bytes(elsewhere + ODD_MARGIN, size - 2 * ODD_MARGIN, OLD_BYTE);
}

static void remap_onto(uint8_t *bytes, size_t size)
{
    uint8_t *other = mmap(NULL, size, READ_WRITE, PRIVATE, -1, 0);

    assert_ptr_not_equal(other, MAP_FAILED);
    remap(other, size, MOVE_TO, bytes);
}

static void shrink(uint8_t *bytes, size_t size)
{
    uint8_t *start = bytes + size - SIZE;

    assert_ptr_equal(
        CALL(mremap(start, SIZE, SIZE - size, 0), SYS_mremap, (long)start, SIZE, SIZE - size),
        start);
    fill_hole(bytes, size);
}

static void attach_over(uint8_t *bytes, size_t size)
{
    int id = shmget(IPC_PRIVATE, size, 0600);

    assert_return_code(id, errno);

    long result = CALL(shmat(id, bytes, SHM_REMAP), SYS_shmat, id, (long)bytes, SHM_REMAP);

    assert_return_code(shmctl(id, IPC_RMID, NULL), errno);
    assert_ptr_equal(result, bytes);
}

static uint8_t *obtain_segment(void)
{
    uint8_t *bytes = private_pages(SIZE);

    attach_over(bytes, SIZE);
    return bytes;
}

static void detach(uint8_t *bytes, size_t size)
{
    assert_int_equal(CALL(shmdt(bytes), SYS_shmdt, (long)bytes), 0);
    fill_hole(bytes, size);
}

/* Grows the heap first, so that malloc has no reason to move the break during the test. */
static uint8_t *obtain_break(void)
{
    skip_without_glibc_malloc();
    mallopt(M_TRIM_THRESHOLD, 64 * MIB);
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);

    void *volatile room = malloc(MIB);

    free(room);

    uint8_t *bytes = (uint8_t *)align_up((uintptr_t)sbrk(0), page_size());

    assert_return_code(brk(bytes + SIZE), errno);
    return bytes;
}

static void lower_break(uint8_t *bytes, size_t size)
{
    assert_ptr_equal(sbrk(0), bytes + size);
    assert_ptr_equal(CALL(brk(bytes) ? NULL : bytes, SYS_brk, (long)bytes), bytes);
    assert_ptr_equal(CALL(brk(bytes + size) ? NULL : bytes + size, SYS_brk, (long)(bytes + size)),
                     bytes + size);
}

static void lower_break_by_sbrk(uint8_t *bytes, size_t size)
{
    assert_ptr_equal(sbrk(0), bytes + size);
    assert_ptr_equal(sbrk(-(intptr_t)size), bytes + size);
    assert_ptr_equal(sbrk((intptr_t)size), bytes);
}

static uint8_t *obtain_plugin(void)
{
    skip_if(IS_SANITIZED, "the sanitizer keeps its own account of a library's memory");
    plugin = dlopen(PLUGIN_PATH, RTLD_NOW);
    assert_non_null(plugin);
    return (uint8_t *)align_up((uintptr_t)dlsym(plugin, "plugin_bytes"), page_size());
}

static void unload(uint8_t *bytes, size_t size)
{
    assert_int_equal(dlclose(plugin), 0);
    fill_hole(bytes, size);
}

static const struct change changes[] = {
    {"munmap", obtain_private, unmap, BY_FUNCTION, WHOLE},
    {"munmap_of_a_part", obtain_private, unmap, BY_FUNCTION, MIDDLE},
    {"munmap_of_a_memfd", obtain_shared, unmap, BY_FUNCTION, MIDDLE},
    {"map_fixed", obtain_private, map_over, BY_FUNCTION, WHOLE},
    {"map_fixed_of_a_part", obtain_private, map_over, BY_FUNCTION, MIDDLE},
    {"dontneed", obtain_private, discard, BY_FUNCTION, WHOLE},
    {"dontneed_of_a_part", obtain_private, discard, BY_FUNCTION, MIDDLE},
    {"process_madvise", obtain_private, discard_by_pidfd, BY_FUNCTION, MIDDLE},
    {"remap_file_pages", obtain_half_of_a_memfd, show_other_half, BY_FUNCTION, MIDDLE},
    {"mremap_away", obtain_private, remap_away, BY_FUNCTION, WHOLE},
    {"mremap_dontunmap", obtain_private, remap_away_leaving_the_mapping, BY_FUNCTION, MIDDLE},
    {"mremap_onto", obtain_private, remap_onto, BY_FUNCTION, MIDDLE},
    {"mremap_shrinking", obtain_private, shrink, BY_FUNCTION, END},
    {"shmdt", obtain_segment, detach, BY_FUNCTION, WHOLE},
    {"shmat", obtain_private, attach_over, BY_FUNCTION, MIDDLE},
    {"brk", obtain_break, lower_break, BY_FUNCTION, WHOLE},
    {"sbrk", obtain_break, lower_break_by_sbrk, BY_FUNCTION, END},
    {"dlclose", obtain_plugin, unload, BY_FUNCTION, WHOLE},

    {"raw_munmap", obtain_private, unmap, BY_ASSEMBLY, WHOLE},
    {"raw_map_fixed", obtain_private, map_over, BY_ASSEMBLY, END},
    {"raw_dontneed", obtain_private, discard, BY_ASSEMBLY, MIDDLE},

    /* These come last: see change_count(). */
    {"syscall_munmap", obtain_private, unmap, BY_SYSCALL, END},
    {"syscall_map_fixed", obtain_private, map_over, BY_SYSCALL, WHOLE},
    {"syscall_dontneed", obtain_private, discard, BY_SYSCALL, END},
    {"syscall_mremap_away", obtain_private, remap_away, BY_SYSCALL, MIDDLE},
    {"syscall_mremap_onto", obtain_private, remap_onto, BY_SYSCALL, WHOLE},
    {"syscall_mremap_shrinking", obtain_private, shrink, BY_SYSCALL, END},
    {"syscall_shmdt", obtain_segment, detach, BY_SYSCALL, WHOLE},
    {"syscall_shmat", obtain_private, attach_over, BY_SYSCALL, WHOLE},
    {"syscall_brk", obtain_break, lower_break, BY_SYSCALL, END},
};

static size_t change_count(void)
{
    size_t count = ARRAY_SIZE(changes);

    while (!variant->includes_syscall && changes[count - 1].call_style == BY_SYSCALL)
        count--;
    return count;
}

static void expect_rest_live(const struct old_key *key)
{
    const size_t before = key->replaced.bytes - key->region.bytes;
    const size_t after = before + key->replaced.sge.length;

    if (before)
        expect_live(&key->pair, span_of(key->region, 0, before));
    if (after < key->region.size)
        expect_live(&key->pair, span_of(key->region, after, key->region.size - after));
}

static void old_key_misses_the_new_pages(void)
{
    change = &changes[test_index()];

    const size_t offsets[] = {[WHOLE] = 0, [MIDDLE] = SIZE / 4, [END] = SIZE / 2};
    const size_t size = change->extent == WHOLE ? SIZE : SIZE / 2;
    const size_t margin = variant->margin;

    skip_if(page_size() > SIZE / 4, "pages are too large for this test");
    if (change->call_style == BY_ASSEMBLY)
        skip_without_userfaultfd();

    struct pair pair = old_key_pair(SIZE);
    uint8_t *pages = change->obtain();
    uint8_t *replaced = pages + offsets[change->extent];
    struct old_key key = old_key_new(&pair, pages + margin, SIZE - 2 * margin, replaced, size);

    if (variant->forks_before)
        fork_and_join();
    change->replace(replaced, size);
    memset(replaced, SECRET_BYTE, size);
    if (variant->forks_after)
        fork_and_join();
    old_key_try(&key);
    expect_rest_live(&key);
    expect_bytes(replaced, size, SECRET_BYTE);

    /* A new key reaches the new pages, and does not revive the old key. */
    struct region fresh = region_register(pair.a.pd, replaced, size, FULL_ACCESS);

    expect_live(&pair, span_all(fresh));
    memset(replaced, SECRET_BYTE, size);
    old_key_try_read(&key);
}

static void expect_failure(long result, int error)
{
    assert_int_equal(result, -1);
    assert_int_equal(errno, error);
}

static void failed_calls_leave_the_region_working(void)
{
    struct pair pair = pair_open(default_options());
    uint8_t *bytes = private_pages(2 * SIZE);
    struct region region = region_use(&pair, bytes, SIZE, FULL_ACCESS);

    span_fill(span_all(region), 1);
    expect_failure(munmap(bytes + 1, SIZE), EINVAL);
    expect_failure(syscall(SYS_munmap, bytes + 1, SIZE), EINVAL);
    expect_failure(madvise(bytes + 1, SIZE, MADV_DONTNEED), EINVAL);
    expect_failure(shmdt(bytes), EINVAL);
    expect_failure((long)mmap(bytes, SIZE, READ_WRITE, MAP_PRIVATE | MAP_FIXED, -1, 0), EBADF);
    expect_failure((long)mmap(bytes, SIZE, READ_WRITE, PRIVATE | MAP_FIXED_NOREPLACE, -1, 0),
                   EEXIST);
    expect_failure((long)mremap(bytes, SIZE, 2 * SIZE, 0), ENOMEM);
    expect_failure((long)mremap(bytes, SIZE, SIZE, MOVE_TO, bytes + SIZE + 1), EINVAL);
    expect_failure((long)mremap(bytes + SIZE, SIZE, SIZE, MREMAP_FIXED, bytes), EINVAL);
    expect_span(span_all(region), 1);
    expect_usable(&pair, region);
}

static void changes_next_to_a_region_leave_it_working(void)
{
    struct pair pair = pair_open(default_options());
    uint8_t *bytes = private_pages(3 * SIZE);
    struct region region = region_use(&pair, bytes + SIZE, SIZE, FULL_ACCESS);

    pages_replace(bytes, SIZE);
    assert_return_code(madvise(bytes + 2 * SIZE, SIZE, MADV_DONTNEED), errno);
    assert_ptr_equal(mremap(region.bytes, SIZE, SIZE, 0), region.bytes);

    /* Without MAP_FIXED, the address is only a hint. */
    uint8_t *elsewhere = mmap(region.bytes, SIZE, READ_WRITE, PRIVATE, -1, 0);

    assert_return_code(munmap(elsewhere, SIZE), errno);
    expect_usable(&pair, region);
}

/* The pages of a shared mapping belong to its file, and come back at the next access. */
static void dontneed_leaves_a_shared_region_working(void)
{
    struct pair pair = pair_open(default_options());
    struct region region = region_use(&pair, obtain_shared(), SIZE, FULL_ACCESS);

    span_fill(span_all(region), 1);
    assert_return_code(madvise(region.bytes, SIZE, MADV_DONTNEED), errno);
    expect_span(span_all(region), 1);
    expect_usable(&pair, region);
}

int main(int argc, char **argv)
{
    static const struct variant variants[] = {
        {.name = "aligned"},
        {.name = "unaligned", .margin = ODD_MARGIN, .includes_syscall = true},
        {.name = "aligned-fork-after", .forks_after = true, .includes_syscall = true},
        {.name = "unaligned-fork-before", .margin = ODD_MARGIN, .forks_before = true},
    };
    const struct test harmless[] = {
        TEST(failed_calls_leave_the_region_working),
        TEST(changes_next_to_a_region_leave_it_working),
        TEST(dontneed_leaves_a_shared_region_working),
    };
    struct test tests[ARRAY_SIZE(changes)];

    harness_init(argc, argv);
    for (size_t i = 0; i < ARRAY_SIZE(changes); i++)
        tests[i] = (struct test){changes[i].name, old_key_misses_the_new_pages};

    bool passed = run_over_usages(harmless, ARRAY_SIZE(harmless), NULL);

    for (size_t i = 0; i < ARRAY_SIZE(variants); i++) {
        variant = &variants[i];
        passed &= run_over_usages(tests, change_count(), variant->name);
    }
    return !passed;
}
