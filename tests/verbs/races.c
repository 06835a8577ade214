/*
 * A thread's stores and mappings survive while another thread registers, uses and deregisters the
 * same memory, or forks.
 */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fixture/kernel.h"
#include "fixture/old_key.h"

#define SIZE (128 * KIB)
#define CYCLES 5
#define PIECES 16

/* A thread that repeats one step on some memory. */
struct worker {
    void (*step)(struct worker *worker);
    uint8_t *bytes;
    int file; /* The file has SIZE bytes of value 1, followed by SIZE bytes of value 2. */
    atomic_ulong steps;
    atomic_bool stop;
};

static void keep_working(void *argument)
{
    struct worker *worker = argument;

    for (; !worker->stop; worker->steps++) {
        worker->step(worker);
        if (worker->steps % 4 == 0)
            sched_yield(); /* The engine and the main thread may need this core. */
    }
}

static void await_step(const struct worker *worker)
{
    const unsigned long goal = worker->steps + 2;

    for (uint64_t start_ns = clock_now_ns(); worker->steps < goal;)
        keep_waiting(start_ns, "the other thread");
}

/* Registers and deregisters repeatedly. Only the first registration precedes the worker. */
static void cycle_beside(struct worker *worker, bool forks)
{
    struct pair pair = pair_open(default_options());
    struct region region = region_register(pair.a.pd, worker->bytes, SIZE, FULL_ACCESS);
    pthread_t thread = thread_start(keep_working, worker);

    await_step(worker);
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        region_make_busy(&pair, region);
        if (forks && cycle % 2)
            fork_and_join();
        release(region.mr);
        region = region_register(pair.a.pd, worker->bytes, SIZE, FULL_ACCESS);
    }
    await_step(worker);
    worker->stop = true;
    thread_join(thread);
    expect_live(&pair, span_of(region, SIZE / 4, SIZE / 2));
}

static void count_in_every_page(struct worker *worker)
{
    for (size_t offset = 0; offset < SIZE; offset += KIB) {
        volatile unsigned long *counter = (unsigned long *)(worker->bytes + offset);

        assert_int_equal(*counter, worker->steps);
        *counter = worker->steps + 1;
    }
}

static void stores_are_kept(void)
{
    struct worker worker = {.step = count_in_every_page, .bytes = private_pages(SIZE)};

    cycle_beside(&worker, true);
}

static void read_file(struct worker *worker)
{
    const size_t half = worker->steps % 2;
    ssize_t size = pread(worker->file, worker->bytes, SIZE, (off_t)(half * SIZE));

    assert_return_code(size, errno);
    assert_int_equal(size, SIZE);
    for (size_t offset = 0; offset < SIZE; offset += 512)
        assert_int_equal(worker->bytes[offset], 1 + half);
}

static struct worker reader_of(int file)
{
    uint8_t *contents = private_pages(2 * SIZE);

    memset(contents, 1, SIZE);
    memset(contents + SIZE, 2, SIZE);
    assert_int_equal(pwrite(file, contents, 2 * SIZE, 0), 2 * SIZE);
    return (struct worker){.step = read_file, .bytes = private_pages(SIZE), .file = file};
}

static void reads_of_a_file_are_kept(void)
{
    struct worker worker = reader_of(memfd_new(0));

    cycle_beside(&worker, true);
}

/*
 * Older kernels lose direct reads across a fork even without fairverbs, so this test has no fork.
 */
static void direct_reads_of_a_file_are_kept(void)
{
    const char *folder = getenv("TMPDIR");
    int file = open(folder ? folder : P_tmpdir, O_TMPFILE | O_RDWR | O_DIRECT, 0600);

    skip_if(file < 0, "the temporary folder has no direct I/O");

    struct worker worker = reader_of(file);

    cycle_beside(&worker, false);
}

static void discard_and_store(struct worker *worker)
{
    uint8_t *page = worker->bytes + SIZE - page_size();

    expect_bytes(page, page_size(), worker->steps ? 1 : 0);
    assert_return_code(madvise(page, page_size(), MADV_DONTNEED), errno);
    expect_bytes(page, page_size(), 0);
    memset(page, 1, page_size());
}

/* The traffic avoids the discarded page, where a request may fail. */
static void discarded_pages_are_zero(void)
{
    struct pair pair = pair_open(default_options());
    struct worker worker = {.step = discard_and_store, .bytes = private_pages(SIZE)};
    struct region region = region_register(pair.a.pd, worker.bytes, SIZE, FULL_ACCESS);
    pthread_t thread = thread_start(keep_working, &worker);

    for (int cycle = 0; cycle < CYCLES; cycle++) {
        await_step(&worker);
        region.size = SIZE / 2;
        region_make_busy(&pair, region);
        expect_live(&pair, span_all(region));
        release(region.mr);
        region = region_register(pair.a.pd, worker.bytes, SIZE, FULL_ACCESS);
    }
    worker.stop = true;
    thread_join(thread);
}

static void keep_forking(struct worker *worker)
{
    (void)worker;
    fork_and_join();
    clock_sleep(5 * MILLISECOND);
}

/* Each WRITE fills a different piece, so a later WRITE cannot hide a lost WRITE. */
static void write_and_check_pieces(const struct pair *pair, struct region region, uint8_t value)
{
    const size_t size = SIZE / PIECES;

    memset(pair->b.buffer.bytes, value, size);
    for (size_t i = 0; i < PIECES; i++)
        post(&pair->b, i, IBV_WR_RDMA_WRITE, span_of(pair->b.buffer, 0, size),
             span_of(region, i * size, size));
    for (size_t i = 0; i < PIECES; i++)
        expect_success(&pair->b, i);
    expect_bytes(region.bytes, SIZE, value);
}

static void incoming_writes_are_kept_while_a_thread_forks(void)
{
    skip_if(IS_SANITIZED, "the sanitizer's malloc may be locked in the child");

    struct pair pair = pair_open(default_options());
    struct worker worker = {.step = keep_forking};
    struct region region = region_register(pair.a.pd, private_pages(SIZE), SIZE, FULL_ACCESS);
    pthread_t thread = thread_start(keep_working, &worker);

    for (int cycle = 0; cycle < CYCLES; cycle++) {
        const uint64_t start_ns = clock_now_ns();

        for (unsigned pass = 0; pass < 32 || clock_now_ns() - start_ns < 2 * QUIET_NS; pass++)
            write_and_check_pieces(&pair, region, pass);
        release(region.mr);
        region = region_register(pair.a.pd, region.bytes, SIZE, FULL_ACCESS);
    }
    worker.stop = true;
    thread_join(thread);
}

/* A thread that replaces each registered piece of memory while the main thread deregisters it. */
struct replacer {
    bool uses_malloc;
    uint8_t *pieces[PIECES];
    atomic_size_t begun; /* The number of pieces that the main thread has started on. */
    atomic_size_t done;
    uint64_t delay_step_ns;
};

static void replace_pieces(void *argument)
{
    struct replacer *replacer = argument;

    for (size_t i = 0; i < PIECES; replacer->done = ++i) {
        for (uint64_t start_ns = clock_now_ns(); replacer->begun <= i;)
            keep_waiting(start_ns, "the main thread");
        for (uint64_t end_ns = clock_now_ns() + i * replacer->delay_step_ns;
             clock_now_ns() < end_ns;)
            continue;
        if (replacer->uses_malloc) {
            free(replacer->pieces[i]);
            replacer->pieces[i] = malloc(SIZE);
            assert_non_null(replacer->pieces[i]);
        } else {
            pages_replace(replacer->pieces[i], SIZE);
        }
        memset(replacer->pieces[i], SECRET_BYTE, SIZE);
    }
}

static void race_replacer(const struct pair *pair, struct replacer *replacer, bool forks)
{
    struct region regions[PIECES];

    for (size_t i = 0; i < PIECES; i++) {
        replacer->pieces[i] = replacer->uses_malloc ? malloc(SIZE) : private_pages(SIZE);
        regions[i] = region_register(pair->a.pd, replacer->pieces[i], SIZE, FULL_ACCESS);
        memset(regions[i].bytes, OLD_BYTE, SIZE);
    }

    pthread_t thread = thread_start(replace_pieces, replacer);

    for (size_t i = 0; i < PIECES; i++) {
        replacer->begun++;
        if (forks)
            fork_and_join();
        release(regions[i].mr);
        for (uint64_t start_ns = clock_now_ns(); replacer->done <= i;)
            keep_waiting(start_ns, "the other thread");
    }
    thread_join(thread);
    for (size_t i = 0; i < PIECES; i++) {
        expect_bytes(replacer->pieces[i], SIZE, SECRET_BYTE);
        if (replacer->uses_malloc)
            free(replacer->pieces[i]);
    }
}

static void expect_replacements_kept(bool uses_malloc, bool forks)
{
    struct pair pair = pair_open(default_options());

    if (uses_malloc) {
        skip_without_glibc_malloc();
        assert_true(mallopt(M_MMAP_THRESHOLD, SIZE / 2));
    }
    for (uint64_t round = 1; round <= (forks ? 2 : 8); round++) {
        struct replacer replacer = {.uses_malloc = uses_malloc,
                                    .delay_step_ns = round * (forks ? 20 : 3) * MICROSECOND};

        race_replacer(&pair, &replacer, forks);
    }
}

static void new_mapping_is_kept_during_deregistration(void)
{
    expect_replacements_kept(false, false);
}

static void new_mapping_is_kept_during_fork(void)
{
    expect_replacements_kept(false, true);
}

static void new_block_is_kept_during_deregistration(void)
{
    expect_replacements_kept(true, false);
}

static void new_block_is_kept_during_fork(void)
{
    expect_replacements_kept(true, true);
}

struct late_mapping {
    uint8_t *bytes;
    uint64_t delay_ns;
    atomic_bool is_done;
};

static void map_after_delay(void *argument)
{
    struct late_mapping *mapping = argument;

    clock_sleep(mapping->delay_ns);
    pages_replace(mapping->bytes, SIZE);
    memset(mapping->bytes, SECRET_BYTE, SIZE);
    mapping->is_done = true;
}

/* The delays span the time in which the traffic makes the region busy. */
static void reads_in_flight_miss_a_new_mapping(void)
{
    struct pair pair = old_key_pair(SIZE);

    for (uint64_t round = 0; round < 24; round++) {
        struct late_mapping mapping = {.bytes = private_pages(SIZE),
                                       .delay_ns = round * round * 20 * MICROSECOND};
        pthread_t thread;
        struct old_key key = {.pair = pair};

        memset(mapping.bytes, OLD_BYTE, SIZE);
        key.region = region_register(pair.a.pd, mapping.bytes, SIZE, FULL_ACCESS);
        key.replaced = span_all(key.region);
        thread = thread_start(map_after_delay, &mapping);
        while (!mapping.is_done)
            old_key_try_read(&key);
        thread_join(thread);
        old_key_try_read(&key);
        release(key.region.mr);
        expect_bytes(mapping.bytes, SIZE, SECRET_BYTE);
    }
}

static void reads_in_flight_miss_a_new_mapping_beside_a_thread(void)
{
    start_idle_thread();
    reads_in_flight_miss_a_new_mapping();
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(stores_are_kept),
        TEST(reads_of_a_file_are_kept),
        TEST(direct_reads_of_a_file_are_kept),
        TEST(discarded_pages_are_zero),
        TEST(incoming_writes_are_kept_while_a_thread_forks),
        TEST(new_mapping_is_kept_during_deregistration),
        TEST(new_mapping_is_kept_during_fork),
        TEST(new_block_is_kept_during_deregistration),
        TEST(new_block_is_kept_during_fork),
        TEST(reads_in_flight_miss_a_new_mapping),
        TEST(reads_in_flight_miss_a_new_mapping_beside_a_thread),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
