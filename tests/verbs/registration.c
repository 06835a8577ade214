/*
 * ibv_reg_mr() refuses the ranges that pinning would refuse, puts no restriction on the program's
 * files, and leaks nothing.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fixture/kernel.h"
#include "fixture/usage.h"

#define SIZE (64 * KIB)

static void expect_fault(const struct pair *pair, uint8_t *bytes, size_t size, unsigned access)
{
    errno = 0;
    assert_null(ibv_reg_mr(pair->a.pd, bytes, size, access));
    assert_int_equal(errno, EFAULT);
}

/* Of the three pages at `bytes`, the second is bad. One byte of it is enough for a refusal. */
static void expect_second_page_refused(const struct pair *pair, uint8_t *bytes, unsigned access)
{
    const size_t page = page_size();

    expect_fault(pair, bytes, 3 * page, access);
    expect_fault(pair, bytes, page + 1, access);
    expect_fault(pair, bytes + 2 * page - 1, page + 1, access);
    expect_fault(pair, bytes + page + 8, 8, access);
    expect_usable(pair, region_register(pair->a.pd, bytes, page, FULL_ACCESS));
}

static void hole_is_refused(void)
{
    struct pair pair = pair_open(default_options());
    /* The kernel places new mappings far from this address, so no other thread fills the hole. */
    uint8_t *bytes = mmap((void *)(1ULL << 45), 3 * page_size(), PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    assert_ptr_not_equal(bytes, MAP_FAILED);
    assert_return_code(munmap(bytes + page_size(), page_size()), errno);
    expect_fault(&pair, bytes, 3 * page_size(), 0);
    expect_second_page_refused(&pair, bytes, FULL_ACCESS);
}

static void inaccessible_page_is_refused(void)
{
    struct pair pair = pair_open(default_options());
    uint8_t *bytes = private_pages(3 * page_size());

    assert_return_code(mprotect(bytes + page_size(), page_size(), PROT_NONE), errno);
    if (!skip_check_on_soft_roce("overrides the protection of private pages that it only reads"))
        expect_second_page_refused(&pair, bytes, IBV_ACCESS_REMOTE_READ);
    expect_second_page_refused(&pair, bytes, FULL_ACCESS);
}

/* The range must be checked again, although it is already registered. */
static void page_protected_since_an_earlier_registration_is_refused(void)
{
    struct pair pair = pair_open(default_options());
    uint8_t *bytes =
        region_use(&pair, private_pages(8 * page_size()), 8 * page_size(), FULL_ACCESS).bytes;

    assert_return_code(mprotect(bytes + page_size(), page_size(), PROT_NONE), errno);
    expect_second_page_refused(&pair, bytes, FULL_ACCESS);
}

static void read_only_page_is_refused_for_writing(void)
{
    struct pair pair = pair_open(default_options());
    uint8_t *bytes = private_pages(3 * page_size());

    assert_return_code(mprotect(bytes + page_size(), page_size(), PROT_READ), errno);
    expect_second_page_refused(&pair, bytes, IBV_ACCESS_LOCAL_WRITE);
    region_register(pair.a.pd, bytes, 3 * page_size(), IBV_ACCESS_REMOTE_READ);
}

static void page_past_the_end_of_a_file_is_refused(void)
{
    struct pair pair = pair_open(default_options());
    const int sharings[] = {MAP_SHARED, MAP_PRIVATE};

    for (size_t i = 0; i < ARRAY_SIZE(sharings); i++) {
        uint8_t *bytes = memory_map(3 * page_size(), sharings[i], memfd_new(page_size() - 100));

        expect_second_page_refused(&pair, bytes, IBV_ACCESS_REMOTE_READ);
        expect_second_page_refused(&pair, bytes, FULL_ACCESS);
    }
}

static void fork_needs_no_preparation(void)
{
    assert_int_equal(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED);
    assert_int_equal(ibv_fork_init(), 0);
    assert_int_equal(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED);

    struct pair pair = pair_open(default_options());

    assert_int_equal(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED);
    expect_working(&pair);
}

static void expect_file_unrestricted(int fd, const uint8_t *view)
{
    assert_int_equal(fcntl(fd, F_GET_SEALS), 0);
    assert_int_equal(pwrite(fd, "x", 1, 0), 1);
    assert_int_equal(view[0], 'x');
    assert_return_code(ftruncate(fd, 2 * SIZE), errno);
    assert_return_code(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, SIZE, SIZE),
                       errno);
    assert_return_code(ftruncate(fd, SIZE), errno);
    pattern_fill(memory_map(SIZE, MAP_SHARED, fd), SIZE, 1);
    expect_pattern(view, SIZE, 1);
}

static void own_memfd_can_be_written_resized_and_mapped(void)
{
    struct pair pair = pair_open(default_options());
    int fd = memfd_new(SIZE);
    struct region region = region_use(&pair, memory_map(SIZE, MAP_SHARED, fd), SIZE, FULL_ACCESS);

    expect_file_unrestricted(fd, region.bytes);
    expect_usable(&pair, region);
    release(region.mr);
    expect_file_unrestricted(fd, region.bytes);
}

/* The request must complete, with any status. */
static void try_request(const struct pair *pair, const struct endpoint *requester,
                        enum ibv_wr_opcode opcode, struct span local, struct span remote)
{
    post(requester, 1, opcode, local, remote);
    assert_int_equal(next_completion(requester->cq).wr_id, 1);
    pair_reconnect(pair);
}

static void truncating_own_memfd_harms_nothing_else(void)
{
    struct pair pair = pair_open(default_options());
    int fd = memfd_new(SIZE);
    struct region region = region_use(&pair, memory_map(SIZE, MAP_SHARED, fd), SIZE, FULL_ACCESS);
    struct span peer = span_all(pair.b.buffer);

    assert_return_code(ftruncate(fd, 0), errno);
    try_request(&pair, &pair.b, IBV_WR_RDMA_WRITE, peer, span_all(region));
    try_request(&pair, &pair.b, IBV_WR_RDMA_READ, peer, span_all(region));
    try_request(&pair, &pair.a, IBV_WR_RDMA_WRITE, span_all(region), peer);
    try_request(&pair, &pair.a, IBV_WR_RDMA_WRITE, span_of(region, SIZE / 2, 100), peer);
    try_request(&pair, &pair.a, IBV_WR_RDMA_READ, span_of(region, SIZE / 2, 100), peer);
    assert_int_equal(lseek(fd, 0, SEEK_END), 0);
    expect_working(&pair);

    struct pair other = pair_open(default_options());

    expect_working(&other);
}

struct footprint {
    size_t mappings;
    size_t descriptors;
    size_t resident_size;
};

static struct footprint footprint_now(void)
{
    struct footprint footprint = {0};
    FILE *maps = fopen("/proc/self/maps", "r");
    FILE *sizes = fopen("/proc/self/statm", "r");
    DIR *descriptors = opendir("/proc/self/fd");
    char line[128];

    if (!maps || !sizes || !descriptors)
        abort();
    for (int character; (character = getc(maps)) != EOF;)
        footprint.mappings += character == '\n';
    while (readdir(descriptors))
        footprint.descriptors++;
    assert_non_null(fgets(line, sizeof(line), sizes));
    footprint.resident_size = strtoul(line + strcspn(line, " "), NULL, 10) * page_size();
    fclose(maps);
    fclose(sizes);
    closedir(descriptors);
    return footprint;
}

/* A sanitizer holds on to freed blocks, and maps more for the next. */
static void expect_no_growth(struct footprint before)
{
    struct footprint after = footprint_now();

    assert_in_range(after.descriptors, 0, before.descriptors + 4);
    if (IS_SANITIZED)
        return;
    assert_in_range(after.mappings, 0, before.mappings + 32);
    assert_in_range(after.resident_size, 0, before.resident_size + 8 * MIB);
}

static void churn_leaves_nothing_behind(void)
{
    enum {
        POOL_SIZE = 16 * MIB,
        HELD = 64,
    };
    struct pair pair = pair_open(default_options());
    uint8_t *pool = memset(private_pages(POOL_SIZE), GUARD_BYTE, POOL_SIZE);
    struct ibv_mr *held[HELD];

    region_make_busy(&pair, pair.a.buffer);

    struct footprint before = footprint_now();

    for (size_t i = 0; i < HELD; i++)
        held[i] =
            region_register(pair.a.pd, pool + i * (POOL_SIZE / HELD), 3 * SIZE, FULL_ACCESS).mr;
    for (size_t i = 0; i < 3; i++)
        release(region_use(&pair, pool + (4 * i + 3) * SIZE, SIZE, FULL_ACCESS).mr);
    for (size_t i = 0; i < HELD; i++)
        release(held[i]);
    for (size_t i = 0; i < 500; i++) {
        size_t offset = i * 1000003 % (POOL_SIZE - 2 * SIZE);

        release(
            region_register(pair.a.pd, pool + offset, 1 + i * 7919 % (2 * SIZE), FULL_ACCESS).mr);
    }
    expect_no_growth(before);
    expect_bytes(pool, POOL_SIZE, GUARD_BYTE);
}

static void unmapping_before_deregistration_leaves_nothing_behind(void)
{
    struct pair pair = pair_open(default_options());

    region_use(&pair, private_pages(SIZE), SIZE, FULL_ACCESS);

    struct footprint before = footprint_now();

    for (size_t i = 0; i < 200; i++) {
        uint8_t *bytes =
            mmap(NULL, 2 * SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        struct region region = region_register(pair.a.pd, bytes, 2 * SIZE, FULL_ACCESS);

        span_wipe(span_all(region));
        assert_return_code(munmap(bytes, 2 * SIZE), errno);
        release(region.mr);
    }
    expect_no_growth(before);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(hole_is_refused),
        TEST(inaccessible_page_is_refused),
        TEST(page_protected_since_an_earlier_registration_is_refused),
        TEST(read_only_page_is_refused_for_writing),
        TEST(page_past_the_end_of_a_file_is_refused),
        TEST(fork_needs_no_preparation),
        TEST(own_memfd_can_be_written_resized_and_mapped),
        TEST(truncating_own_memfd_harms_nothing_else),
        TEST(churn_leaves_nothing_behind),
        TEST(unmapping_before_deregistration_leaves_nothing_behind),
    };

    harness_init(argc, argv);
    return !run_over_usages(tests, ARRAY_SIZE(tests), NULL);
}
