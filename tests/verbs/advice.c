/*
 * madvise(), mlock(), mprotect(), mremap(), futexes, userfaultfd and io_uring work as usual on
 * memory that is registered or has been registered.
 */
#include <errno.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <linux/userfaultfd.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "fixture/kernel.h"
#include "fixture/usage.h"

#define SIZE (64 * KIB)

/* When a test acts on its memory, relative to the memory's registration. */
enum phase {
    BEFORE,
    DURING,
    AFTER,
};

struct setup {
    struct pair pair;
    uint8_t *bytes; /* SIZE private bytes, with SIZE more on either side in the same mapping. */
    struct region region;
    enum phase phase;
};

struct phased_test {
    struct test test;
    enum phase phase;
};

static const struct phased_test *phased_tests;

static struct setup setup_open(void)
{
    struct setup setup = {.pair = pair_open(default_options())};

    setup.bytes = private_pages(3 * SIZE) + SIZE;
    pattern_fill(setup.bytes, SIZE, 1);
    return setup;
}

static void advance(struct setup *setup, enum phase goal)
{
    if (setup->phase < DURING && goal >= DURING)
        setup->region = region_use(&setup->pair, setup->bytes, SIZE, FULL_ACCESS);
    if (setup->phase < AFTER && goal == AFTER)
        release(setup->region.mr);
    if (setup->phase < goal)
        setup->phase = goal;
}

/* Opens a setup, and advances it to the phase that the running test's table entry names. */
static struct setup setup_at_phase(void)
{
    struct setup setup = setup_open();

    advance(&setup, phased_tests[test_index()].phase);
    return setup;
}

static void advise(uint8_t *bytes, size_t size, int advice)
{
    assert_return_code(madvise(bytes, size, advice), errno);
}

static void expect_second_half_zero(struct setup *setup)
{
    expect_bytes(setup->bytes + SIZE / 2, SIZE / 2, 0);
    advance(setup, AFTER);
    expect_pattern(setup->bytes, SIZE / 2, 1);
    expect_bytes(setup->bytes + SIZE / 2, SIZE / 2, 0);
}

static void dontneed_zeroes(void)
{
    struct setup setup = setup_at_phase();

    advise(setup.bytes + SIZE / 2, SIZE, MADV_DONTNEED);
    expect_second_half_zero(&setup);
}

static void raw_dontneed_zeroes(void)
{
    skip_without_userfaultfd();

    struct setup setup = setup_at_phase();

    assert_int_equal(RAW_SYSCALL(SYS_madvise, (long)(setup.bytes + SIZE / 2), SIZE, MADV_DONTNEED),
                     0);
    expect_second_half_zero(&setup);
}

static void madv_free_succeeds_and_later_stores_stay(void)
{
    struct setup setup = setup_at_phase();

    advise(setup.bytes, SIZE, MADV_FREE);
    pattern_fill(setup.bytes, SIZE, 2);
    advance(&setup, AFTER);
    expect_pattern(setup.bytes, SIZE, 2);
}

static void madv_remove_is_refused(void)
{
    struct setup setup = setup_at_phase();

    assert_int_equal(madvise(setup.bytes, SIZE, MADV_REMOVE), -1);
    assert_int_equal(errno, EINVAL);
    expect_pattern(setup.bytes, SIZE, 1);
    if (setup.phase == DURING)
        expect_usable(&setup.pair, setup.region);
}

/* Asserts that the range's first half, and nothing else, has the flag after deregistration. */
static void expect_flag_lasts(struct setup *setup, const char *flag)
{
    advance(setup, DURING);
    expect_pattern(setup->bytes, SIZE, 1);
    expect_usable(&setup->pair, setup->region);
    advance(setup, AFTER);
    assert_int_equal(size_with_vm_flag(setup->bytes, SIZE / 2, flag), SIZE / 2);
    assert_int_equal(size_with_vm_flag(setup->bytes + SIZE / 2, SIZE / 2, flag), 0);
}

static void dontdump_lasts(void)
{
    struct setup setup = setup_at_phase();

    advise(setup.bytes, SIZE / 2, MADV_DONTDUMP);
    expect_flag_lasts(&setup, "dd");
}

static void hugepage_lasts(void)
{
    skip_if(madvise(private_pages(SIZE), SIZE, MADV_HUGEPAGE), "the kernel has no huge pages");

    struct setup setup = setup_at_phase();

    advise(setup.bytes, SIZE / 2, MADV_HUGEPAGE);
    expect_flag_lasts(&setup, "hg");
}

static void mlock_lasts(void)
{
    skip_if(IS_SANITIZED, "the sanitizer makes mlock do nothing");

    struct setup setup = setup_at_phase();

    assert_return_code(mlock(setup.bytes, SIZE / 2), errno);
    expect_flag_lasts(&setup, "lo");
}

static void find_first_half_missing(int socket, void *argument)
{
    uint8_t *bytes = argument;

    (void)socket;
    assert_false(is_readable(bytes));
    assert_false(is_readable(bytes + SIZE / 2 - 1));
    assert_true(is_writable(bytes + SIZE / 2));
}

static void dontfork_lasts(void)
{
    struct setup setup = setup_at_phase();

    advise(setup.bytes, SIZE / 2, MADV_DONTFORK);
    advance(&setup, DURING);
    child_join(child_start(find_first_half_missing, setup.bytes));
    expect_flag_lasts(&setup, "dc");
}

static void find_first_half_zero(int socket, void *argument)
{
    uint8_t *bytes = argument;
    static uint8_t expected[SIZE];

    (void)socket;
    pattern_fill(expected, SIZE, 1);
    memset(expected, 0, SIZE / 2);
    assert_memory_equal(bytes, expected, SIZE);
}

/*
 * A file mapping cannot have the kernel's wipe-on-fork flag, so the test checks what a child sees.
 */
static void wipeonfork_lasts(void)
{
    struct setup setup = setup_at_phase();

    advise(setup.bytes, SIZE / 2, MADV_WIPEONFORK);
    advance(&setup, DURING);
    child_join(child_start(find_first_half_zero, setup.bytes));
    expect_pattern(setup.bytes, SIZE, 1);
    expect_usable(&setup.pair, setup.region);
    advance(&setup, AFTER);
    pattern_fill(setup.bytes, SIZE, 1);
    child_join(child_start(find_first_half_zero, setup.bytes));
}

static void no_flag_is_left_behind(void)
{
    const char *const flags[] = {"sh", "ms", "dc", "wf", "dd", "lo", "hg", "nh", "um", "uw"};
    struct setup setup = setup_at_phase();

    for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
        if (size_with_vm_flag(setup.bytes, SIZE, flags[i]) !=
            size_with_vm_flag(setup.bytes - SIZE, SIZE, flags[i]))
            fail_msg("the range differs from its neighbour in the flag %s", flags[i]);
    }
}

static void expect_protections(uint8_t *bytes)
{
    assert_true(is_readable(bytes));
    assert_false(is_writable(bytes));
    assert_false(is_readable(bytes + SIZE / 4));
    assert_true(is_writable(bytes + SIZE / 2));
}

static void find_protections(int socket, void *bytes)
{
    (void)socket;
    expect_protections(bytes);
}

static void mprotect_lasts(void)
{
    struct setup setup = setup_at_phase();

    assert_return_code(mprotect(setup.bytes, SIZE / 4, PROT_READ), errno);
    assert_return_code(mprotect(setup.bytes + SIZE / 4, SIZE / 4, PROT_NONE), errno);
    child_join(child_start(find_protections, setup.bytes));
    expect_protections(setup.bytes);
    advance(&setup, AFTER);
    expect_protections(setup.bytes);
    assert_return_code(mprotect(setup.bytes, SIZE, PROT_READ), errno);
    expect_pattern(setup.bytes, SIZE, 1);
}

static void region_works_after_mprotect_is_undone(void)
{
    struct setup setup = setup_at_phase();

    assert_return_code(mprotect(setup.bytes, SIZE, PROT_NONE), errno);
    assert_return_code(mprotect(setup.bytes, SIZE, PROT_READ | PROT_WRITE), errno);
    expect_usable(&setup.pair, setup.region);
}

static void read_only_memory_stays_read_only(void)
{
    struct setup setup = setup_at_phase();

    assert_return_code(mprotect(setup.bytes, SIZE, PROT_READ), errno);

    struct region region = region_use(&setup.pair, setup.bytes, SIZE, IBV_ACCESS_REMOTE_READ);

    assert_false(is_writable(setup.bytes + SIZE / 2));
    release(region.mr);
    assert_false(is_writable(setup.bytes + SIZE / 2));
    expect_pattern(setup.bytes, SIZE, 1);
}

/* mremap() can grow a range only if the kernel holds it as a single mapping. */
static void mremap_takes_a_partly_registered_mapping(void)
{
    struct setup setup = setup_at_phase();
    uint8_t *start = setup.bytes - SIZE / 2;
    uint8_t *target = private_pages(4 * SIZE);

    pattern_fill(start, 2 * SIZE, 2);
    assert_ptr_equal(mremap(start, 2 * SIZE, 4 * SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, target),
                     target);
    expect_pattern(target, 2 * SIZE, 2);
    expect_bytes(target + 2 * SIZE, 2 * SIZE, 0);
    advance(&setup, AFTER);
    expect_pattern(target, 2 * SIZE, 2);
    advise(target, 4 * SIZE, MADV_DONTNEED);
    expect_bytes(target, 4 * SIZE, 0);
}

static void program_can_have_its_own_userfaultfd(void)
{
    int fd = userfaultfd_open();
    struct setup setup = setup_at_phase();
    struct uffdio_register request = {.range = {(uintptr_t)setup.bytes, SIZE},
                                      .mode = UFFDIO_REGISTER_MODE_MISSING};
    struct uffdio_copy copy = {
        .dst = (uintptr_t)setup.bytes, .src = (uintptr_t)setup.bytes + SIZE, .len = SIZE};

    assert_return_code(ioctl(fd, UFFDIO_REGISTER, &request), errno);
    advance(&setup, DURING);
    if (setup.phase == DURING)
        expect_usable(&setup.pair, setup.region);
    advance(&setup, AFTER);

    /* UFFDIO_COPY succeeds only if the range is still registered with this userfaultfd. */
    pattern_fill(setup.bytes + SIZE, SIZE, 2);
    advise(setup.bytes, SIZE, MADV_DONTNEED);
    assert_return_code(ioctl(fd, UFFDIO_COPY, &copy), errno);
    expect_pattern(setup.bytes, SIZE, 2);
}

struct waiter {
    atomic_uint *word;
    atomic_int thread_id;
    atomic_bool is_awake;
};

/*
 * The kernel identifies a shared futex in a file mapping by the file's page, so moving the page
 * could lose the wake-up.
 */
static void wait_on_word(void *argument)
{
    struct waiter *waiter = argument;

    waiter->thread_id = gettid();
    while (*waiter->word == 0)
        syscall(SYS_futex, waiter->word, FUTEX_WAIT, 0, NULL);
    waiter->is_awake = true;
}

static bool is_asleep(int thread_id)
{
    char text[128];

    snprintf(text, sizeof(text), "/proc/self/task/%d/stat", thread_id);

    FILE *file = fopen(text, "r");

    assert_non_null(file);
    assert_non_null(fgets(text, sizeof(text), file));
    fclose(file);
    return strstr(text, ") S ");
}

static void wake_after(struct setup *setup, enum phase phase, bool forks)
{
    struct waiter waiter = {.word = (atomic_uint *)(setup->bytes + SIZE / 2)};

    *waiter.word = 0;

    pthread_t thread = thread_start(wait_on_word, &waiter);

    for (uint64_t start_ns = clock_now_ns(); !waiter.thread_id || !is_asleep(waiter.thread_id);)
        keep_waiting(start_ns, "the waiter to sleep");
    advance(setup, phase);
    if (forks)
        fork_and_join();
    *waiter.word = 1;
    assert_return_code(syscall(SYS_futex, waiter.word, FUTEX_WAKE, 1), errno);
    for (uint64_t start_ns = clock_now_ns(); !waiter.is_awake;)
        keep_waiting(start_ns, "the waiter to wake");
    thread_join(thread);
}

static void futex_waiter_is_woken(void)
{
    struct setup setup = setup_at_phase();

    wake_after(&setup, DURING, setup.phase == DURING);
    wake_after(&setup, AFTER, false);
}

/* An io_uring with one registered buffer. As in liburing, its system calls bypass libc. */
struct ring {
    int fd;
    struct io_uring_params parameters;
    uint8_t *queues;
    struct io_uring_sqe *entry;
    uint8_t *buffer;
    uint32_t requests;
};

static void *map_ring(int fd, off_t offset)
{
    void *pages = mmap(NULL, page_size(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);

    assert_ptr_not_equal(pages, MAP_FAILED);
    return pages;
}

static struct ring ring_open(uint8_t *buffer)
{
    struct ring ring = {0};
    struct iovec range = {buffer, SIZE};

    ring.buffer = buffer;
    ring.fd = (int)RAW_SYSCALL(SYS_io_uring_setup, 1, (long)&ring.parameters);
    skip_if(ring.fd < 0, "this process cannot use io_uring");

    long result =
        RAW_SYSCALL(SYS_io_uring_register, ring.fd, IORING_REGISTER_BUFFERS, (long)&range, 1);

    skip_if(result == -ENOMEM, "this user cannot lock enough memory");
    assert_int_equal(result, 0);
    ring.queues = map_ring(ring.fd, IORING_OFF_SQ_RING);
    ring.entry = map_ring(ring.fd, IORING_OFF_SQES);
    return ring;
}

/* The kernel reads a file into the pinned pages, which must still be mapped at the buffer. */
static void expect_ring_reaches_buffer(struct ring *ring)
{
    static uint8_t contents[SIZE];
    const struct io_uring_params *parameters = &ring->parameters;
    const struct io_uring_cqe *completions = (void *)(ring->queues + parameters->cq_off.cqes);
    const uint32_t index = ring->requests++;
    int file = memfd_new(SIZE);

    pattern_fill(contents, SIZE, 10 + index);
    assert_int_equal(pwrite(file, contents, SIZE, 0), SIZE);
    *ring->entry = (struct io_uring_sqe){
        .opcode = IORING_OP_READ_FIXED, .fd = file, .addr = (uintptr_t)ring->buffer, .len = SIZE};
    *(atomic_uint *)(ring->queues + parameters->sq_off.tail) = index + 1;
    assert_int_equal(RAW_SYSCALL(SYS_io_uring_enter, ring->fd, 1, 1, IORING_ENTER_GETEVENTS), 1);
    assert_int_equal(completions[index % parameters->cq_entries].res, SIZE);
    *(atomic_uint *)(ring->queues + parameters->cq_off.head) = index + 1;
    close(file);
    expect_pattern(ring->buffer, SIZE, 10 + index);
}

static void io_uring_buffer_outlasts_the_registration(void)
{
    struct setup setup = setup_at_phase();
    struct ring ring = ring_open(setup.bytes);

    advance(&setup, DURING);
    expect_ring_reaches_buffer(&ring);
    expect_usable(&setup.pair, setup.region);
    advance(&setup, AFTER);
    expect_ring_reaches_buffer(&ring);
}

static void io_uring_buffer_outlasts_a_fork(void)
{
    struct setup setup = setup_at_phase();
    struct ring ring = ring_open(setup.bytes);

    advance(&setup, DURING);
    fork_and_join();
    expect_ring_reaches_buffer(&ring);
    if (setup.phase == DURING)
        expect_usable(&setup.pair, setup.region);
}

#define TEST_AT(function, phase)                \
    {                                           \
        {#function "/" #phase, function}, phase \
    }

int main(int argc, char **argv)
{
    static const struct phased_test all[] = {
        TEST_AT(dontneed_zeroes, DURING),
        TEST_AT(dontneed_zeroes, AFTER),
        TEST_AT(raw_dontneed_zeroes, DURING),
        TEST_AT(raw_dontneed_zeroes, AFTER),
        TEST_AT(madv_free_succeeds_and_later_stores_stay, DURING),
        TEST_AT(madv_free_succeeds_and_later_stores_stay, AFTER),
        TEST_AT(madv_remove_is_refused, DURING),
        TEST_AT(madv_remove_is_refused, AFTER),
        TEST_AT(dontdump_lasts, BEFORE),
        TEST_AT(dontdump_lasts, DURING),
        TEST_AT(hugepage_lasts, BEFORE),
        TEST_AT(hugepage_lasts, DURING),
        TEST_AT(mlock_lasts, BEFORE),
        TEST_AT(mlock_lasts, DURING),
        TEST_AT(dontfork_lasts, BEFORE),
        TEST_AT(dontfork_lasts, DURING),
        TEST_AT(wipeonfork_lasts, BEFORE),
        TEST_AT(wipeonfork_lasts, DURING),
        TEST_AT(no_flag_is_left_behind, AFTER),
        TEST_AT(mprotect_lasts, DURING),
        TEST_AT(region_works_after_mprotect_is_undone, DURING),
        TEST_AT(read_only_memory_stays_read_only, BEFORE),
        TEST_AT(mremap_takes_a_partly_registered_mapping, DURING),
        TEST_AT(mremap_takes_a_partly_registered_mapping, AFTER),
        TEST_AT(program_can_have_its_own_userfaultfd, BEFORE),
        TEST_AT(program_can_have_its_own_userfaultfd, DURING),
        TEST_AT(program_can_have_its_own_userfaultfd, AFTER),
        TEST_AT(futex_waiter_is_woken, BEFORE),
        TEST_AT(futex_waiter_is_woken, DURING),
        TEST_AT(io_uring_buffer_outlasts_the_registration, BEFORE),
        TEST_AT(io_uring_buffer_outlasts_the_registration, DURING),
        TEST_AT(io_uring_buffer_outlasts_a_fork, BEFORE),
        TEST_AT(io_uring_buffer_outlasts_a_fork, DURING),
        TEST_AT(io_uring_buffer_outlasts_a_fork, AFTER),
    };
    struct test tests[ARRAY_SIZE(all)];

    harness_init(argc, argv);
    phased_tests = all;
    for (size_t i = 0; i < ARRAY_SIZE(all); i++)
        tests[i] = all[i].test;
    return !run_over_usages(tests, ARRAY_SIZE(tests), NULL);
}
