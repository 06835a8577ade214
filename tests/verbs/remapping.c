/* Registered memory behaves like any other under threads, fork(), free() and remapping. */
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixture/usage.h"

#define SIZE (64 * KIB)

/* A thread that counts up in every page of some memory, and notices if a store is lost. */
struct writer {
    uint8_t *bytes; /* The memory must start as zeros. */
    size_t size;
    atomic_ulong passes;
    atomic_bool stop;
    pthread_t thread;
};

static void keep_storing(void *argument)
{
    struct writer *writer = argument;

    for (unsigned long pass = 0; !writer->stop; writer->passes = ++pass) {
        for (size_t offset = 0; offset < writer->size; offset += KIB) {
            volatile unsigned long *counter = (unsigned long *)(writer->bytes + offset);

            assert_int_equal(*counter, pass);
            *counter = pass + 1;
        }
    }
}

/* Returns once the thread has been over all of its memory again. */
static void writer_await_pass(struct writer *writer)
{
    unsigned long goal = writer->passes + 2;

    for (uint64_t start_ns = clock_now_ns(); writer->passes < goal;)
        keep_waiting(start_ns, "the storing thread");
}

static void writer_start(struct writer *writer)
{
    writer->thread = thread_start(keep_storing, writer);
    writer_await_pass(writer);
}

static void writer_stop(struct writer *writer)
{
    writer_await_pass(writer);
    writer->stop = true;
    thread_join(writer->thread);
}

static uint8_t *zeroed_pages(size_t size)
{
    return memory_map(size, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static void registering_beside_a_thread_loses_no_store(void)
{
    struct pair pair = pair_open(default_options());
    struct writer writer = {.bytes = zeroed_pages(MIB), .size = MIB};

    writer_start(&writer);
    for (int i = 0; i < 50; i++)
        release(region_register(pair.a.pd, writer.bytes, MIB, FULL_ACCESS).mr);
    expect_usable(&pair, region_new(pair.a.pd, MEMORY_ALIGNED, SIZE));
    writer_stop(&writer);
}

static void deregistering_beside_a_later_thread_loses_no_store(void)
{
    struct ibv_pd *pd = pd_new(device_open());
    struct region regions[32];
    const size_t size = ARRAY_SIZE(regions) * SIZE;
    struct writer writer = {.bytes = zeroed_pages(size), .size = size};

    for (size_t i = 0; i < ARRAY_SIZE(regions); i++)
        regions[i] = region_register(pd, writer.bytes + i * SIZE, SIZE, FULL_ACCESS);
    writer_start(&writer);
    for (size_t i = 0; i < ARRAY_SIZE(regions); i++)
        release(regions[i].mr);
    writer_stop(&writer);
}

static void check_and_overwrite_own_copy(int socket, void *bytes)
{
    socket_barrier(socket);
    expect_pattern(bytes, SIZE, 1);
    pattern_fill(bytes, SIZE, 2);
}

/* The child keeps the bytes that it was forked with, and neither sees the other's later stores. */
static void fork_beside(const struct pair *pair, struct region region)
{
    struct pair reversed = pair_reversed(pair);

    span_fill(span_all(region), 1);

    struct child child = child_start(check_and_overwrite_own_copy, region.bytes);

    span_fill(span_all(pair->b.buffer), 3);
    transfer(&reversed, IBV_WR_RDMA_WRITE, span_all(pair->b.buffer), span_all(region));
    socket_barrier(child.socket);
    child_join(child);
    expect_span(span_all(region), 3);
    expect_usable(pair, region);
}

static void forked_child_has_its_own_copy_and_the_parent_carries_on(void)
{
    struct pair pair = pair_open(default_options());

    fork_beside(&pair, pair.a.buffer);
    fork_beside(&pair, pair.a.buffer);
    fork_beside(&pair, region_new(pair.a.pd, MEMORY_UNALIGNED, SIZE));
}

static void fork_beside_a_later_thread_loses_no_store(void)
{
    struct pair pair = pair_open(default_options());
    struct writer writer = {.bytes = zeroed_pages(MIB), .size = MIB};

    region_register(pair.a.pd, writer.bytes, MIB, FULL_ACCESS);
    writer_start(&writer);
    fork_beside(&pair, pair.a.buffer);
    writer_stop(&writer);
}

static void do_nothing(int socket, void *argument)
{
    (void)socket;
    (void)argument;
}

/*
 * A fork under a limit of zero descriptors leaves the library no way to read /proc. It must not
 * conclude that the pages have been unmapped.
 */
static void fork_without_access_to_proc_keeps_regions_usable(void)
{
    struct pair pair = pair_open(default_options());
    struct rlimit usual;

    assert_return_code(getrlimit(RLIMIT_NOFILE, &usual), errno);
    assert_return_code(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), errno);

    pid_t child = fork();
    if (child == 0)
        _exit(EXIT_SUCCESS);
    assert_return_code(setrlimit(RLIMIT_NOFILE, &usual), errno);
    assert_int_equal(waitpid(child, NULL, 0), child);
    expect_working(&pair);
}

static void fork_with_no_free_descriptor_separates_the_child(void)
{
    struct pair pair = pair_open(default_options());
    int last[2] = {-1, -1};

    assert_return_code(setrlimit(RLIMIT_NOFILE, &(struct rlimit){128, 128}), errno);
    for (int fd; (fd = dup(STDERR_FILENO)) >= 0;)
        last[fd % 2] = fd;
    /* The child's socket pair takes these two again. */
    close(last[0]);
    close(last[1]);
    fork_beside(&pair, pair.a.buffer);
}

static void keep_closing_a_library(void *is_stopped)
{
    while (!*(atomic_bool *)is_stopped)
        dlclose(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD));
}

/* After dlclose() the library looks for holes in the map, and a move makes one for an instant. */
static void dlclose_beside_a_move_keeps_regions_usable(void)
{
    struct pair pair = pair_open(default_options()), reversed = pair_reversed(&pair);
    atomic_bool is_stopped = false;
    pthread_t thread = thread_start(keep_closing_a_library, &is_stopped);

    for (int round = 0; round < 20; round++) {
        fork_and_join();
        for (int i = 0; i < 20; i++)
            transfer(&reversed, IBV_WR_RDMA_READ, span_all(pair.b.buffer), span_all(pair.a.buffer));
    }
    is_stopped = true;
    thread_join(thread);
    expect_working(&pair);
}

static void fork_loses_no_write_in_flight(void)
{
    enum {
        WRITES = 16
    };
    struct options options = default_options();

    options.buffer_size = WRITES * SIZE;

    struct pair pair = pair_open(options);

    for (uint32_t round = 0; round < 4; round++) {
        span_fill(span_all(pair.a.buffer), round);
        for (size_t i = 0; i < WRITES; i++)
            post(&pair.a, i, IBV_WR_RDMA_WRITE, span_of(pair.a.buffer, i * SIZE, SIZE),
                 span_of(pair.b.buffer, i * SIZE, SIZE));
        child_join(child_start(do_nothing, NULL));
        for (size_t i = 0; i < WRITES; i++)
            expect_success(&pair.a, i);
        expect_span(span_all(pair.b.buffer), round);
    }
}

static void work_with_own_contexts(int socket, void *argument)
{
    struct pair pair = pair_open(default_options());

    (void)socket;
    (void)argument;
    expect_working(&pair);
}

static void forked_child_can_open_the_device_afresh(void)
{
    struct pair pair = pair_open(default_options());

    child_join(child_start(work_with_own_contexts, NULL));
    expect_working(&pair);
}

static void deregistered_pages_are_private_and_anonymous_again(void)
{
    struct endpoint self = endpoint_open(default_options());

    span_fill(span_all(self.buffer), 1);
    release(self.buffer.mr);

    struct child child = child_start(check_and_overwrite_own_copy, self.buffer.bytes);

    socket_barrier(child.socket);
    child_join(child);
    expect_span(span_all(self.buffer), 1);
    assert_return_code(madvise(self.buffer.bytes, SIZE, MADV_DONTNEED), errno);
    expect_bytes(self.buffer.bytes, SIZE, 0);
}

static void deregistering_keeps_a_protection_set_meanwhile(void)
{
    struct endpoint self = endpoint_open(default_options());
    int ends[2];

    span_fill(span_all(self.buffer), 1);
    assert_return_code(mprotect(self.buffer.bytes, SIZE, PROT_READ), errno);
    release(self.buffer.mr);
    expect_span(span_all(self.buffer), 1);

    /* A system call reports what a store would crash on. */
    assert_return_code(pipe(ends), errno);
    assert_int_equal(write(ends[1], "x", 1), 1);
    assert_int_equal(read(ends[0], self.buffer.bytes, 1), -1);
    assert_int_equal(errno, EFAULT);
}

static void replace_pages(uint8_t *bytes, size_t size)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;

    assert_ptr_equal(mmap(bytes, size, PROT_READ | PROT_WRITE, flags, -1, 0), bytes);
}

static void late_deregistration_leaves_an_unmapped_range_unmapped(void)
{
    struct endpoint self = endpoint_open(default_options());

    assert_return_code(munmap(self.buffer.bytes, SIZE), errno);
    release(self.buffer.mr);
    assert_int_equal(msync(self.buffer.bytes, SIZE, MS_ASYNC), -1);
    assert_int_equal(errno, ENOMEM);
}

static void late_deregistration_leaves_new_pages_at_the_address_alone(void)
{
    struct endpoint self = endpoint_open(default_options());

    replace_pages(self.buffer.bytes + SIZE / 4, SIZE / 2);
    span_fill(span_all(self.buffer), 1);
    release(self.buffer.mr);
    expect_span(span_all(self.buffer), 1);
}

static void reused_address_can_be_registered_before_the_old_region_goes(void)
{
    struct pair pair = pair_open(default_options());
    struct region old = pair.a.buffer;

    replace_pages(old.bytes, SIZE);

    struct region fresh = region_register(pair.a.pd, old.bytes, SIZE, FULL_ACCESS);

    expect_bytes(fresh.bytes, SIZE, 0);
    expect_usable(&pair, fresh);
    span_fill(span_all(fresh), 1);
    release(old.mr);
    expect_span(span_all(fresh), 1);
    expect_usable(&pair, fresh);
}

/* glibc allocates the first size from its heap, and the second by mmap(). */
static const size_t block_sizes[] = {SIZE, 4 * MIB};

static void late_deregistration_leaves_a_reallocated_block_alone(void)
{
    struct ibv_pd *pd = pd_new(device_open());

    for (size_t i = 0; i < ARRAY_SIZE(block_sizes); i++) {
        const size_t size = block_sizes[i];
        uint8_t *block = malloc(size);
        struct ibv_mr *mr = region_register(pd, block, size, FULL_ACCESS).mr;

        pattern_fill(block, size, 1);
        free(block);
        block = calloc(1, size);
        expect_bytes(block, size, 0);
        pattern_fill(block, size, 2);
        release(mr);
        expect_pattern(block, size, 2);
        free(block);
    }
}

static void use_grown_memory(uint8_t *bytes, size_t old_size, struct ibv_mr *mr)
{
    expect_pattern(bytes, old_size, 1);
    pattern_fill(bytes, 2 * old_size, 2);
    release(mr);
    expect_pattern(bytes, 2 * old_size, 2);
}

static void registered_block_can_grow_by_realloc(void)
{
    struct ibv_pd *pd = pd_new(device_open());

    for (size_t i = 0; i < ARRAY_SIZE(block_sizes); i++) {
        const size_t size = block_sizes[i];
        uint8_t *block = malloc(size);
        struct ibv_mr *mr = region_register(pd, block, size, FULL_ACCESS).mr;

        pattern_fill(block, size, 1);

        uint8_t *grown = realloc(block, 2 * size);

        assert_non_null(grown);
        use_grown_memory(grown, size, mr);
        free(grown);
    }
}

static void registered_mapping_can_move_and_grow_by_mremap(void)
{
    struct endpoint self = endpoint_open(default_options());
    uint8_t *target = zeroed_pages(2 * SIZE);

    span_fill(span_all(self.buffer), 1);
    assert_ptr_equal(
        mremap(self.buffer.bytes, SIZE, 2 * SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, target), target);
    expect_bytes(target + SIZE, SIZE, 0);
    use_grown_memory(target, SIZE, self.buffer.mr);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(registering_beside_a_thread_loses_no_store),
        TEST(deregistering_beside_a_later_thread_loses_no_store),
        TEST(forked_child_has_its_own_copy_and_the_parent_carries_on),
        TEST(fork_beside_a_later_thread_loses_no_store),
        TEST(fork_without_access_to_proc_keeps_regions_usable),
        TEST(fork_with_no_free_descriptor_separates_the_child),
        TEST(dlclose_beside_a_move_keeps_regions_usable),
        TEST(fork_loses_no_write_in_flight),
        TEST(forked_child_can_open_the_device_afresh),
        TEST(deregistered_pages_are_private_and_anonymous_again),
        TEST(deregistering_keeps_a_protection_set_meanwhile),
        TEST(late_deregistration_leaves_an_unmapped_range_unmapped),
        TEST(late_deregistration_leaves_new_pages_at_the_address_alone),
        TEST(reused_address_can_be_registered_before_the_old_region_goes),
        TEST(late_deregistration_leaves_a_reallocated_block_alone),
        TEST(registered_block_can_grow_by_realloc),
        TEST(registered_mapping_can_move_and_grow_by_mremap),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
