/* A child gets its own copy of registered memory, as it was at the fork. */
#include <errno.h>
#include <malloc.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixture/kernel.h"
#include "fixture/usage.h"

#define SIZE (64 * KIB)
#define BLOCKS 128
#define BLOCK_SIZE 1500 /* Too large for malloc's per-thread cache. */

/* `fork_function` is fork(), or _Fork(), which runs no pthread_atfork() handlers. */
static pid_t start_child(pid_t (*fork_function)(void))
{
    pid_t pid = fork_function();

    assert_return_code(pid, errno);
    if (pid == 0)
        alarm(PATIENCE_NS / SECOND);
    return pid;
}

static void expect_child_passed(pid_t pid)
{
    int status;

    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
}

/* Neither process waits for the other before it stores. */
static void expect_separate_copies(pid_t (*fork_function)(void), enum memory_kind kind)
{
    struct pair pair = pair_open(default_options());
    struct pair reversed = pair_reversed(&pair);
    struct region region = region_use(&pair, memory_new(kind, SIZE), SIZE, FULL_ACCESS);

    for (uint32_t round = 0; round < 3; round++) {
        span_fill(span_all(region), round);

        pid_t pid = start_child(fork_function);

        if (pid == 0) {
            expect_span(span_all(region), round);
            span_fill(span_all(region), 100);
            expect_span(span_all(region), 100);
            _exit(EXIT_SUCCESS);
        }
        span_wipe(span_all(region));
        span_fill(span_all(pair.b.buffer), 200);
        transfer(&reversed, IBV_WR_RDMA_WRITE, span_all(pair.b.buffer), span_all(region));
        expect_child_passed(pid);
        expect_span(span_all(region), 200);
    }
    expect_usable(&pair, region);
}

static void child_has_its_own_pages(void)
{
    expect_separate_copies(fork, MEMORY_ALIGNED);
}

static void child_has_its_own_block(void)
{
    expect_separate_copies(fork, MEMORY_UNALIGNED);
}

static void child_without_handlers_has_its_own_pages(void)
{
    expect_separate_copies(_Fork, MEMORY_ALIGNED);
}

static void child_without_handlers_has_its_own_block(void)
{
    expect_separate_copies(_Fork, MEMORY_UNALIGNED);
}

static void use_as_private_memory(int socket, void *bytes)
{
    (void)socket;
    fork_and_join();
    expect_pattern(bytes, SIZE, 1);
    assert_return_code(madvise(bytes, SIZE, MADV_DONTNEED), errno);
    expect_bytes(bytes, SIZE, 0);
    assert_return_code(madvise(bytes, SIZE, MADV_FREE), errno);
    assert_return_code(munmap(bytes, SIZE), errno);
}

static void child_can_discard_its_copy_and_the_parent_keeps_its_key(void)
{
    struct pair pair = pair_open(default_options());
    struct region region = region_use(&pair, private_pages(SIZE), SIZE, FULL_ACCESS);

    span_fill(span_all(region), 1);
    child_join(child_start(use_as_private_memory, region.bytes));
    expect_span(span_all(region), 1);
    expect_usable(&pair, region);
}

static void check_later(int socket, void *bytes)
{
    socket_barrier(socket);
    expect_pattern(bytes, SIZE, 1);
}

static void child_keeps_its_copy_when_the_parent_deregisters(void)
{
    struct pair pair = pair_open(default_options());
    struct region region = region_use(&pair, private_pages(SIZE), SIZE, FULL_ACCESS);

    span_fill(span_all(region), 1);

    struct child child = child_start(check_later, region.bytes);

    release(region.mr);
    span_wipe(span_all(region));
    socket_barrier(child.socket);
    child_join(child);
}

static uint8_t *counters;

static void count_prepare(void)
{
    counters[0]++;
}

static void count_parent(void)
{
    counters[1]++;
}

static void count_child(void)
{
    counters[2]++;
}

static void check_counters(int socket, void *argument)
{
    (void)socket;
    (void)argument;
    assert_memory_equal(counters, "\2\0\2", 3);
}

/* One set of handlers is registered before the library's own handlers, and one set after. */
static void stores_of_fork_handlers_stay_on_their_side(void)
{
    counters = private_pages(SIZE);
    assert_int_equal(pthread_atfork(count_prepare, count_parent, count_child), 0);

    struct pair pair = pair_open(default_options());

    region_use(&pair, counters, SIZE, FULL_ACCESS);
    assert_int_equal(pthread_atfork(count_prepare, count_parent, count_child), 0);
    child_join(child_start(check_counters, NULL));
    assert_memory_equal(counters, "\2\2\0", 3);
}

static void fill_shared(int socket, void *bytes)
{
    (void)socket;
    pattern_fill(bytes, SIZE, 2);
}

static void shared_memory_stays_shared_with_a_child(void)
{
    struct pair pair = pair_open(default_options());
    struct region region = region_use(&pair, memory_new(MEMORY_SHARED, SIZE), SIZE, FULL_ACCESS);

    child_join(child_start(fill_shared, region.bytes));
    expect_span(span_all(region), 2);
    transfer(&pair, IBV_WR_SEND, span_all(region), span_all(pair.b.buffer));
    expect_span(span_all(pair.b.buffer), 2);
}

static void allocate_blocks(uint8_t **blocks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        blocks[i] = malloc(BLOCK_SIZE);
        assert_non_null(blocks[i]);
        memset(blocks[i], (int)i, BLOCK_SIZE);
    }
}

static void check_and_free_blocks(uint8_t **blocks, size_t count, size_t step)
{
    for (size_t i = 0; i < count; i += step) {
        expect_bytes(blocks[i], BLOCK_SIZE, i);
        free(blocks[i]);
    }
}

static void churn_heap(size_t count)
{
    uint8_t *blocks[BLOCKS];

    allocate_blocks(blocks, count);
    check_and_free_blocks(blocks, count, 1);
}

static void keep_allocating(void *stop)
{
    while (!*(atomic_bool *)stop) {
        churn_heap(BLOCKS / 8);
        sched_yield();
    }
}

/*
 * Registration caches round regions out to whole pages, which then hold malloc's metadata. Every
 * second block is freed, so that later allocations come from inside the region.
 */
static struct region register_heap(const struct pair *pair, uint8_t **blocks)
{
    uint64_t low = UINT64_MAX, high = 0;

    allocate_blocks(blocks, BLOCKS);
    for (size_t i = 0; i < BLOCKS; i++) {
        low = min_u64(low, align_down((uintptr_t)blocks[i], page_size()));
        high = max_u64(high, align_up((uintptr_t)blocks[i] + BLOCK_SIZE, page_size()));
    }

    struct region region = region_use(pair, (void *)low, high - low, FULL_ACCESS);

    for (size_t i = 1; i < BLOCKS; i += 2)
        free(blocks[i]);
    return region;
}

static void expect_sound_heaps(pid_t (*fork_function)(void), size_t thread_count)
{
    skip_without_glibc_malloc();
    if (thread_count)
        assert_true(mallopt(M_ARENA_MAX, 1));

    struct pair pair = pair_open(default_options());
    uint8_t *blocks[BLOCKS];
    struct region region = register_heap(&pair, blocks);
    atomic_bool stop = false;
    pthread_t threads[2];

    for (size_t i = 0; i < thread_count; i++)
        threads[i] = thread_start(keep_allocating, &stop);
    for (int round = 0; round < 8; round++) {
        pid_t pid = start_child(fork_function);

        churn_heap(BLOCKS);
        if (pid == 0) {
            check_and_free_blocks(blocks, BLOCKS, 2);
            malloc_trim(0); /* This walks all the free blocks. */
            churn_heap(BLOCKS);
            _exit(EXIT_SUCCESS);
        }
        expect_child_passed(pid);
    }
    release(region.mr);
    stop = true;
    for (size_t i = 0; i < thread_count; i++)
        thread_join(threads[i]);
    check_and_free_blocks(blocks, BLOCKS, 2);
}

static void heap_is_sound_in_both(void)
{
    expect_sound_heaps(fork, 0);
}

static void heap_is_sound_in_both_while_threads_allocate(void)
{
    expect_sound_heaps(fork, 2);
}

/* _Fork does not take malloc's locks, so no other thread may be allocating. */
static void heap_is_sound_in_both_without_handlers(void)
{
    expect_sound_heaps(_Fork, 0);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(child_has_its_own_pages),
        TEST(child_has_its_own_block),
        TEST(child_without_handlers_has_its_own_pages),
        TEST(child_without_handlers_has_its_own_block),
        TEST(child_can_discard_its_copy_and_the_parent_keeps_its_key),
        TEST(child_keeps_its_copy_when_the_parent_deregisters),
        TEST(stores_of_fork_handlers_stay_on_their_side),
        TEST(shared_memory_stays_shared_with_a_child),
        TEST(heap_is_sound_in_both),
        TEST(heap_is_sound_in_both_while_threads_allocate),
        TEST(heap_is_sound_in_both_without_handlers),
    };

    harness_init(argc, argv);
    return !run_over_usages(tests, ARRAY_SIZE(tests), NULL);
}
