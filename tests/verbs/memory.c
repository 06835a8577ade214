/*
 * Memory of any kind, alignment and size can be registered, and keeps its contents and its sharing.
 */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <unistd.h>

#include "fixture/traffic.h"

#define SIZE (64 * KIB)

/* Asserts that registering and deregistering keep the contents. Leaves pattern 2 in the memory. */
static void expect_registrable(const struct pair *pair, uint8_t *bytes, size_t size)
{
    struct span remote = span_of(pair->b.buffer, 0, size);

    pattern_fill(bytes, size, 1);

    struct region region = region_register(pair->a.pd, bytes, size, FULL_ACCESS);

    expect_pattern(bytes, size, 1);
    expect_usable(pair, region);
    span_fill(remote, 2);
    transfer(pair, IBV_WR_RDMA_READ, span_all(region), remote);
    release(region.mr);
    expect_pattern(bytes, size, 2);
}

static void stack_can_be_registered(void)
{
    struct pair pair = pair_open(default_options());
    uint8_t on_stack[SIZE];

    expect_registrable(&pair, on_stack, sizeof(on_stack));
}

static void register_own_stack(void *pair)
{
    uint8_t on_stack[SIZE];

    expect_registrable(pair, on_stack, sizeof(on_stack));
}

static void stack_of_a_thread_can_be_registered(void)
{
    struct pair pair = pair_open(default_options());

    thread_join(thread_start(register_own_stack, &pair));
}

static void static_and_thread_local_storage_can_be_registered(void)
{
    static uint8_t zeroed[SIZE];
    static uint8_t initialised[SIZE] = {1};
    static _Thread_local uint8_t per_thread[SIZE];
    struct pair pair = pair_open(default_options());

    expect_registrable(&pair, zeroed, SIZE);
    expect_registrable(&pair, initialised, SIZE);
    expect_registrable(&pair, per_thread, SIZE);
}

static int temporary_file(void)
{
    const char *folder = getenv("TMPDIR");
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/verbs-XXXXXX", folder ? folder : P_tmpdir);

    int fd = mkstemp(path);

    assert_return_code(fd, errno);
    assert_return_code(unlink(path), errno);
    assert_return_code(ftruncate(fd, SIZE), errno);
    return fd;
}

/* Data that arrives through one view shows in another, during registration and after it. */
static void expect_views_agree(uint8_t *registered_view, uint8_t *other_view)
{
    struct pair pair = pair_open(default_options());
    struct region region = region_register(pair.a.pd, registered_view, SIZE, FULL_ACCESS);

    span_fill(span_all(pair.b.buffer), 3);
    transfer(&pair, IBV_WR_RDMA_READ, span_all(region), span_all(pair.b.buffer));
    expect_pattern(other_view, SIZE, 3);
    pattern_fill(other_view, SIZE, 4);
    transfer(&pair, IBV_WR_RDMA_WRITE, span_all(region), span_all(pair.b.buffer));
    expect_span(span_all(pair.b.buffer), 4);
    release(region.mr);

    expect_registrable(&pair, registered_view, SIZE);
    expect_pattern(other_view, SIZE, 2);
    pattern_fill(registered_view, SIZE, 5);
    expect_pattern(other_view, SIZE, 5);
}

static void shared_file_mapping_stays_shared(void)
{
    int fd = temporary_file();

    expect_views_agree(memory_map(SIZE, MAP_SHARED, fd), memory_map(SIZE, MAP_SHARED, fd));
}

static void private_file_mapping_leaves_the_file_alone(void)
{
    struct pair pair = pair_open(default_options());
    int fd = temporary_file();
    uint8_t *file = memory_map(SIZE, MAP_SHARED, fd);
    uint8_t *copy = memory_map(SIZE, MAP_PRIVATE, fd);

    pattern_fill(file, SIZE, 3);

    struct region region = region_register(pair.a.pd, copy, SIZE, FULL_ACCESS);

    transfer(&pair, IBV_WR_SEND, span_all(region), span_all(pair.b.buffer));
    expect_span(span_all(pair.b.buffer), 3);
    expect_usable(&pair, region);
    release(region.mr);
    expect_pattern(file, SIZE, 3);
}

static void system_v_segment_stays_shared(void)
{
    int id = shmget(IPC_PRIVATE, SIZE, 0600);

    assert_return_code(id, errno);

    uint8_t *views[] = {shmat(id, NULL, 0), shmat(id, NULL, 0)};

    assert_return_code(shmctl(id, IPC_RMID, NULL), errno);
    assert_true(views[0] != MAP_FAILED && views[1] != MAP_FAILED);
    expect_views_agree(views[0], views[1]);
}

static int memory_file(const char *name, unsigned flags)
{
    int fd = memfd_create(name, flags);

    assert_return_code(fd, errno);
    assert_return_code(ftruncate(fd, SIZE), errno);
    return fd;
}

static void memfd_stays_shared(void)
{
    int fd = memory_file("other", 0);

    expect_views_agree(memory_map(SIZE, MAP_SHARED, fd), memory_map(SIZE, MAP_SHARED, fd));
}

/* The long name makes fv0 look the mapping up as it must on kernels before Linux 6.11. */
static void file_with_a_long_name_stays_shared(void)
{
    char name[250];

    snprintf(name, sizeof(name), "%0249d", 0);

    int fd = memory_file(name, 0);
    expect_views_agree(memory_map(SIZE, MAP_SHARED, fd), memory_map(SIZE, MAP_SHARED, fd));
}

/* A program offers memory to fv0 with such a memfd. Other devices treat it like any memfd. */
static void sealable_memfd_named_fairverbs_stays_shared(void)
{
    int fd = memory_file("fairverbs", MFD_ALLOW_SEALING);

    expect_views_agree(memory_map(SIZE, MAP_SHARED, fd), memory_map(SIZE, MAP_SHARED, fd));
}

static void parts_of_a_memfd_named_fairverbs_can_be_registered(void)
{
    struct pair pair = pair_open(default_options());
    uint8_t *bytes = memory_map(SIZE, MAP_SHARED, memory_file("fairverbs", MFD_ALLOW_SEALING));
    struct region low = region_register(pair.a.pd, bytes, SIZE / 4, FULL_ACCESS);

    expect_registrable(&pair, bytes + SIZE / 2 + 1, SIZE / 2 - 2);
    expect_bytes(bytes, SIZE / 2 + 1, 0);
    expect_usable(&pair, low);
}

static void expect_readable(const struct pair *pair, const uint8_t *bytes, size_t size)
{
    struct region region = region_register(pair->a.pd, (void *)bytes, size, IBV_ACCESS_REMOTE_READ);
    struct pair reversed = pair_reversed(pair);
    struct span copy = span_of(pair->b.buffer, 0, size);

    transfer(pair, IBV_WR_SEND, span_all(region), copy);
    assert_memory_equal(copy.bytes, bytes, size);
    span_wipe(copy);
    transfer(&reversed, IBV_WR_RDMA_READ, copy, span_all(region));
    assert_memory_equal(copy.bytes, bytes, size);
}

static void read_only_pages_can_be_a_source(void)
{
    struct pair pair = pair_open(default_options());
    uint8_t *pages = memory_new(MEMORY_ALIGNED, SIZE);

    pattern_fill(pages, SIZE, 1);
    assert_return_code(mprotect(pages, SIZE, PROT_READ), errno);
    expect_readable(&pair, pages, SIZE);
}

static void constant_data_can_be_a_source(void)
{
    static const uint8_t constant[20000] = {1, 2, 3, [9999] = 4, [19999] = 5};
    struct pair pair = pair_open(default_options());

    expect_readable(&pair, constant, sizeof(constant));
}

static void neighbours_in_partial_pages_are_left_alone(void)
{
    const size_t page = page_size();
    const size_t ranges[][2] = {{1, 1},         {1, page - 2},     {page - 1, 2},
                                {0, page + 1},  {1, 2 * page - 1}, {page, page},
                                {100, 3 * page}};
    struct options options = default_options();

    options.buffer_size = 4 * page;

    struct pair pair = pair_open(options);
    struct region all = {.bytes = memory_new(MEMORY_ALIGNED, 4 * page), .size = 4 * page};

    for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
        struct span range = span_of(all, ranges[i][0], ranges[i][1]);

        expect_registrable(&pair, range.bytes, range.sge.length);
        expect_untouched_around(all, range);
        span_wipe(range);
    }
}

static void range_over_several_kinds_of_mapping_can_be_registered(void)
{
    struct options options = default_options();

    options.buffer_size = 3 * SIZE;

    struct pair pair = pair_open(options);
    uint8_t *bytes = memory_new(MEMORY_ALIGNED, 3 * SIZE);
    int fd = memory_file("other", 0);
    uint8_t *other_view = memory_map(SIZE, MAP_SHARED, fd);

    assert_ptr_equal(
        mmap(bytes + SIZE, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0),
        bytes + SIZE);
    expect_registrable(&pair, bytes, 3 * SIZE);
    assert_memory_equal(other_view, bytes + SIZE, SIZE);
}

struct range {
    size_t offset;
    size_t size;
};

/*
 * Registers two ranges of one buffer, and checks that each keeps working after the other is
 * deregistered.
 */
static void register_both(struct range first, struct range second)
{
    struct pair pair = pair_open(default_options());

    for (size_t survivor = 0; survivor < 2; survivor++) {
        uint8_t *bytes = memory_new(MEMORY_ALIGNED, SIZE);
        struct region regions[2];

        regions[0] = region_register(pair.a.pd, bytes + first.offset, first.size, FULL_ACCESS);
        regions[1] = region_register(pair.a.pd, bytes + second.offset, second.size, FULL_ACCESS);
        expect_usable(&pair, regions[0]);
        expect_usable(&pair, regions[1]);
        pattern_fill(bytes, SIZE, 1);
        release(regions[1 - survivor].mr);
        expect_pattern(bytes, SIZE, 1);
        expect_usable(&pair, regions[survivor]);
        pattern_fill(bytes, SIZE, 2);
        release(regions[survivor].mr);
        expect_pattern(bytes, SIZE, 2);
    }
}

static void same_range_can_be_registered_twice(void)
{
    register_both((struct range){0, SIZE}, (struct range){0, SIZE});
}

static void regions_can_nest(void)
{
    const struct range outer = {0, SIZE};
    const struct range inner = {SIZE / 4 + 1, SIZE / 2};

    register_both(outer, inner);
    register_both(inner, outer);
}

static void regions_can_overlap(void)
{
    register_both((struct range){0, SIZE / 2}, (struct range){SIZE / 4, 3 * SIZE / 4});
}

static void regions_can_share_a_page(void)
{
    register_both((struct range){0, SIZE / 2 + 1}, (struct range){SIZE / 2 + 1, SIZE / 2 - 1});
}

static void memory_can_be_registered_with_two_contexts(void)
{
    struct pair first = pair_open(default_options());
    struct pair second = pair_open(default_options());
    struct region region = region_register(second.a.pd, first.a.buffer.bytes, SIZE, FULL_ACCESS);

    expect_usable(&second, region);
    expect_usable(&first, first.a.buffer);
    release(first.a.buffer.mr);
    expect_usable(&second, region);
}

static void thousands_of_regions_leave_descriptors_for_the_program(void)
{
    enum {
        REGIONS = 2000
    };
    static struct region regions[REGIONS];
    const struct rlimit few = {128, 128};
    const size_t page = page_size();

    assert_return_code(setrlimit(RLIMIT_NOFILE, &few), errno);

    struct pair pair = pair_open(default_options());
    struct span remote = span_of(pair.b.buffer, 0, page);
    uint8_t *pages = memory_new(MEMORY_ALIGNED, REGIONS * page);

    for (size_t i = 0; i < REGIONS; i++)
        regions[i] = region_register(pair.a.pd, pages + i * page, page, FULL_ACCESS);
    for (size_t i = 0; i < few.rlim_cur / 4; i++)
        assert_return_code(dup(STDERR_FILENO), errno);
    for (size_t i = 0; i < REGIONS; i++) {
        span_fill(remote, i);
        transfer(&pair, IBV_WR_RDMA_READ, span_all(regions[i]), remote);
    }
    for (size_t i = 0; i < REGIONS; i++) {
        release(regions[i].mr);
        expect_pattern(pages + i * page, page, i);
    }
}

static void use_untouched_region(size_t size)
{
    struct pair pair = pair_open(default_options());
    struct pair reversed = pair_reversed(&pair);
    uint8_t *bytes = memory_map(size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    struct region region = region_register(pair.a.pd, bytes, size, FULL_ACCESS);
    const size_t offsets[] = {0, size / 2 + 1, size - SIZE};

    for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
        struct span part = span_of(region, offsets[i], SIZE);

        transfer(&pair, IBV_WR_SEND, part, span_all(pair.b.buffer));
        expect_bytes(pair.b.buffer.bytes, SIZE, 0);
        expect_delivery(&reversed, IBV_WR_RDMA_WRITE, span_all(pair.b.buffer), part);
    }
}

static void large_untouched_region_reads_as_zeros_and_takes_writes(void)
{
    use_untouched_region(128 * MIB);
}

static void offsets_beyond_32_bits_reach_the_right_bytes(void)
{
    if (!skip_check_on_soft_roce("pins every page, and its guest has less memory than this"))
        use_untouched_region(4 * GIB + MIB);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(stack_can_be_registered),
        TEST(stack_of_a_thread_can_be_registered),
        TEST(static_and_thread_local_storage_can_be_registered),
        TEST(shared_file_mapping_stays_shared),
        TEST(private_file_mapping_leaves_the_file_alone),
        TEST(system_v_segment_stays_shared),
        TEST(memfd_stays_shared),
        TEST(file_with_a_long_name_stays_shared),
        TEST(sealable_memfd_named_fairverbs_stays_shared),
        TEST(parts_of_a_memfd_named_fairverbs_can_be_registered),
        TEST(read_only_pages_can_be_a_source),
        TEST(constant_data_can_be_a_source),
        TEST(neighbours_in_partial_pages_are_left_alone),
        TEST(range_over_several_kinds_of_mapping_can_be_registered),
        TEST(same_range_can_be_registered_twice),
        TEST(regions_can_nest),
        TEST(regions_can_overlap),
        TEST(regions_can_share_a_page),
        TEST(memory_can_be_registered_with_two_contexts),
        TEST(thousands_of_regions_leave_descriptors_for_the_program),
        TEST(large_untouched_region_reads_as_zeros_and_takes_writes),
        TEST(offsets_beyond_32_bits_reach_the_right_bytes),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
