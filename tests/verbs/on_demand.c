/* An on-demand region allocates nothing, and always reaches the pages that the program has now. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fixture/datagram.h"
#include "fixture/kernel.h"
#include "fixture/usage.h"

#define ON_DEMAND (FULL_ACCESS | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_ON_DEMAND)
#define PAGES 16
#define SIZE (PAGES * page_size())
#define SMALL_SIZE 24
#define ROUNDS 3000
#define SYNCHRONOUS IBV_ADVISE_MR_FLAG_FLUSH

static struct pair open_pair(void)
{
    struct options options = default_options();

    options.qp_access |= IBV_ACCESS_REMOTE_ATOMIC;
    return pair_open(options);
}

/* Untouched pages, of which a fault allocates only one. */
static uint8_t *small_pages(void)
{
    uint8_t *bytes = private_pages(SIZE);

    madvise(bytes, SIZE, MADV_NOHUGEPAGE);
    return bytes;
}

static size_t resident_pages(uint8_t *bytes)
{
    unsigned char states[PAGES];
    size_t count = 0;

    assert_return_code(mincore(bytes, SIZE, states), errno);
    for (size_t i = 0; i < PAGES; i++)
        count += states[i] & 1;
    return count;
}

/* The part of an implicit region that covers these bytes. */
static struct region part_of(struct region implicit, uint8_t *bytes, size_t size)
{
    implicit.bytes = bytes;
    implicit.size = size;
    implicit.iova = (uintptr_t)bytes;
    return implicit;
}

static struct region register_implicit(struct ibv_pd *pd)
{
    return region_adopt(ibv_reg_mr(pd, NULL, SIZE_MAX, ON_DEMAND), 0);
}

/* Small payloads are copied when they are posted, so they are checked beside large ones. */
static void expect_reached(const struct pair *pair, struct region region)
{
    expect_usable(pair, region);
    expect_delivery(pair, IBV_WR_RDMA_WRITE, span_of(region, 1, SMALL_SIZE),
                    span_of(pair->b.buffer, 0, SMALL_SIZE));
}

static void expect_write_refused(const struct pair *pair, struct span target)
{
    post(&pair->b, 1, IBV_WR_RDMA_WRITE, span_of(pair->b.buffer, 0, target.sge.length), target);
    expect_completion(&pair->b, 1, IBV_WC_REM_ACCESS_ERR);
    pair_reconnect(pair);
}

static void expect_atomic(const struct pair *pair, struct region region)
{
    uint64_t word = 40;

    memcpy(region.bytes, &word, sizeof(word));
    post_atomic(&pair->b, IBV_WR_ATOMIC_FETCH_AND_ADD, span_of(pair->b.buffer, 0, sizeof(word)),
                span_of(region, 0, sizeof(word)), 2, 0);
    expect_success(&pair->b, IBV_WR_ATOMIC_FETCH_AND_ADD);
    assert_memory_equal(pair->b.buffer.bytes, &word, sizeof(word));
    word += 2;
    assert_memory_equal(region.bytes, &word, sizeof(word));
}

static void capabilities_are_reported(void)
{
    const uint32_t datagram = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV;
    const uint32_t reliable =
        datagram | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC;
    struct ibv_device_attr_ex device;

    assert_int_equal(ibv_query_device_ex(device_open(), NULL, &device), 0);
    assert_int_equal(device.odp_caps.general_caps, IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT);
    assert_int_equal(device.odp_caps.per_transport_caps.rc_odp_caps & reliable, reliable);
    assert_int_equal(device.odp_caps.per_transport_caps.ud_odp_caps & datagram, datagram);
}

static void only_the_pages_in_use_are_allocated(void)
{
    struct pair pair = open_pair(), reversed = pair_reversed(&pair);
    struct region region = region_register(pair.a.pd, small_pages(), SIZE, ON_DEMAND);

    assert_int_equal(resident_pages(region.bytes), 0);
    transfer(&reversed, IBV_WR_RDMA_WRITE, span_of(pair.b.buffer, 0, page_size()),
             span_of(region, 3 * page_size(), page_size()));
    assert_int_equal(resident_pages(region.bytes), 1);
}

static void huge_region_works_and_stays_sparse(void)
{
    const size_t size = 64 * GIB;
    struct pair pair = open_pair();
    uint8_t *bytes = memory_map(size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    struct region region = region_register(pair.a.pd, bytes, size, ON_DEMAND);

    region.size = SIZE;
    region_make_busy(&pair, region);
    expect_reached(&pair, region);
    assert_int_equal(resident_pages(bytes + size / 2), 0);
}

static void hole_fails_until_it_is_filled(void)
{
    struct pair pair = open_pair();
    uint8_t *bytes = private_pages(SIZE), *hole = bytes + page_size();

    /* A true hole could be filled by any later mmap() of the library's. */
    assert_return_code(mprotect(hole, page_size(), PROT_NONE), errno);

    struct region region = region_register(pair.a.pd, bytes, SIZE, ON_DEMAND);
    expect_write_refused(&pair, span_of(region, page_size(), SMALL_SIZE));
    post(&pair.a, 2, IBV_WR_RDMA_WRITE, span_of(region, page_size(), SMALL_SIZE),
         span_of(pair.b.buffer, 0, SMALL_SIZE));
    expect_completion(&pair.a, 2, IBV_WC_LOC_PROT_ERR);
    pair_reconnect(&pair);
    pages_replace(hole, page_size());
    expect_reached(&pair, region);
}

/* A whole region that is prefetched gets its fastest path, so each change must undo that. */
static void follow(void (*change)(uint8_t *bytes, size_t size), int flags)
{
    struct pair pair = open_pair();
    struct region region =
        region_use(&pair, memory_map(SIZE, flags | MAP_ANONYMOUS, -1), SIZE, ON_DEMAND);
    struct ibv_sge whole = span_all(region).sge;

    for (size_t round = 0; round < 3; round++) {
        assert_int_equal(
            ibv_advise_mr(pair.a.pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, SYNCHRONOUS, &whole, 1),
            0);
        expect_reached(&pair, region);
        change(region.bytes, round == 1 ? SIZE : 2 * page_size());
        expect_reached(&pair, region);
        expect_atomic(&pair, region);
    }
}

static void discard(uint8_t *bytes, size_t size)
{
    assert_return_code(madvise(bytes, size, MADV_DONTNEED), errno);
    expect_bytes(bytes, size, 0);
}

static void replace_without_libc(uint8_t *bytes, size_t size)
{
    assert_int_equal(RAW_SYSCALL(SYS_mmap, (long)bytes, (long)size, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
                     (long)bytes);
}

static void fork_and_replace(uint8_t *bytes, size_t size)
{
    fork_and_join();
    pages_replace(bytes, size);
}

static void follows_replaced_pages(void)
{
    follow(pages_replace, MAP_PRIVATE);
}

static void follows_replaced_shared_pages(void)
{
    follow(pages_replace, MAP_SHARED);
}

static void follows_discarded_pages(void)
{
    follow(discard, MAP_PRIVATE);
}

static void follows_raw_system_calls(void)
{
    skip_without_userfaultfd();
    follow(replace_without_libc, MAP_PRIVATE);
}

/* Each WRITE reaches the engine while the library may still be handling the call's event. */
static void request_right_after_a_raw_system_call_reads_the_new_pages(void)
{
    skip_without_userfaultfd();

    struct pair pair = open_pair();
    struct region region = region_use(&pair, private_pages(SIZE), SIZE, ON_DEMAND);
    struct ibv_sge whole = span_all(region).sge;

    for (uint32_t round = 0; round < ROUNDS; round++) {
        assert_int_equal(
            ibv_advise_mr(pair.a.pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, SYNCHRONOUS, &whole, 1),
            0);
        replace_without_libc(region.bytes, SIZE);
        expect_delivery(&pair, IBV_WR_RDMA_WRITE, span_of(region, 0, page_size()),
                        span_of(pair.b.buffer, 0, page_size()));
    }
}

static void follows_pages_after_a_fork(void)
{
    follow(fork_and_replace, MAP_PRIVATE);
}

/* The engine runs a list of small WRITEs as a burst, which must not outlast the pages either. */
static void small_writes_follow_replaced_pages(void)
{
    struct pair pair = open_pair();
    struct region region = region_use(&pair, private_pages(SIZE), SIZE, ON_DEMAND);
    struct ibv_sge whole = span_all(region).sge;
    struct span source = span_of(pair.b.buffer, 0, SMALL_SIZE);
    struct ibv_send_wr requests[PAGES];

    assert_int_equal(
        ibv_advise_mr(pair.a.pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, SYNCHRONOUS, &whole, 1), 0);
    for (uint32_t round = 0; round < 2; round++) {
        span_fill(source, round);
        for (size_t i = 0; i < PAGES; i++)
            requests[i] = work_request(i, IBV_WR_RDMA_WRITE, &source,
                                       span_of(region, i * page_size(), SMALL_SIZE));
        link_requests(requests, PAGES);
        post_list(&pair.b, requests);
        for (size_t i = 0; i < PAGES; i++) {
            expect_success(&pair.b, i);
            expect_pattern(region.bytes + i * page_size(), SMALL_SIZE, round);
        }
        pages_replace(region.bytes + SIZE / 2, SIZE / 2);
    }
}

static void source_that_is_unmapped_later_fails_its_request(void)
{
    struct pair pair = open_pair();
    struct region region = region_use(&pair, private_pages(SIZE), SIZE, ON_DEMAND);

    expect_reached(&pair, region);
    assert_ptr_equal(
        mmap(region.bytes, page_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
        region.bytes);
    post(&pair.a, 1, IBV_WR_RDMA_WRITE, span_of(region, 0, SMALL_SIZE),
         span_of(pair.b.buffer, 0, SMALL_SIZE));
    expect_completion(&pair.a, 1, IBV_WC_LOC_PROT_ERR);
}

static void obeys_the_protection(void)
{
    struct pair pair = open_pair();
    struct region region = region_use(&pair, private_pages(SIZE), SIZE, ON_DEMAND);
    struct ibv_sge whole = span_all(region).sge;

    assert_int_equal(
        ibv_advise_mr(pair.a.pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, SYNCHRONOUS, &whole, 1), 0);
    expect_reached(&pair, region);
    assert_return_code(mprotect(region.bytes, page_size(), PROT_READ), errno);
    span_fill(span_all(pair.b.buffer), 1);
    expect_write_refused(&pair, span_of(region, 0, SMALL_SIZE));
    region_make_busy(&pair, region);
    expect_write_refused(&pair, span_of(region, 0, SMALL_SIZE));
    expect_bytes(region.bytes, SMALL_SIZE, GUARD_BYTE);
    assert_return_code(mprotect(region.bytes, page_size(), PROT_READ | PROT_WRITE), errno);
    expect_reached(&pair, region);
}

static void window_follows_its_region(void)
{
    struct pair pair = open_pair(), reversed = pair_reversed(&pair);
    struct region region =
        region_use(&pair, private_pages(SIZE), SIZE, ON_DEMAND | IBV_ACCESS_MW_BIND);
    struct ibv_mw *window = own(ibv_alloc_mw(pair.a.pd, IBV_MW_TYPE_1), destroy_window);
    struct span target = span_of(region, 0, page_size());

    target.rkey = bind_window(
        &pair.a, window, 1,
        (struct ibv_mw_bind_info){region.mr, region.iova, SIZE, IBV_ACCESS_REMOTE_WRITE});
    expect_success(&pair.a, 1);
    for (int round = 0; round < 2; round++) {
        pages_replace(region.bytes, SIZE);
        expect_delivery(&reversed, IBV_WR_RDMA_WRITE, span_of(pair.b.buffer, 0, page_size()),
                        target);
        region_make_busy(&pair, region);
    }
}

static void reregistration_changes_the_kind(void)
{
    struct pair pair = open_pair();
    struct region region = region_use(&pair, private_pages(SIZE), SIZE, FULL_ACCESS);

    assert_int_equal(ibv_rereg_mr(region.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, ON_DEMAND),
                     0);
    pages_replace(region.bytes, SIZE);
    expect_reached(&pair, region);
    assert_int_equal(
        ibv_rereg_mr(region.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, FULL_ACCESS), 0);
    expect_reached(&pair, region);
}

static void implicit_region_reaches_every_kind_of_memory(void)
{
    static uint8_t data[1000];
    uint8_t stack[1000];
    struct pair pair = open_pair();
    struct region implicit = register_implicit(pair.a.pd);
    struct region pages = part_of(implicit, private_pages(SIZE), SIZE);

    expect_reached(&pair, part_of(implicit, data, sizeof(data)));
    expect_reached(&pair, part_of(implicit, stack, sizeof(stack)));
    expect_reached(&pair, part_of(implicit, memory_new(MEMORY_UNALIGNED, SIZE), SIZE));
    expect_reached(&pair, part_of(implicit, memory_new(MEMORY_SHARED, SIZE), SIZE));
    expect_reached(&pair, part_of(implicit, pair.a.buffer.bytes, pair.a.buffer.size));
    region_make_busy(&pair, pages);
    pages_replace(pages.bytes, SIZE);
    expect_reached(&pair, pages);
    expect_atomic(&pair, pages);
}

static void implicit_region_refuses_unmapped_addresses(void)
{
    struct pair pair = open_pair();
    struct span nowhere = span_of(register_implicit(pair.a.pd), 8, 8);

    expect_write_refused(&pair, nowhere);
    post_atomic(&pair.b, IBV_WR_ATOMIC_FETCH_AND_ADD, span_of(pair.b.buffer, 0, 8), nowhere, 1, 0);
    expect_completion(&pair.b, IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WC_REM_ACCESS_ERR);
    pair_reconnect(&pair);
    nowhere.sge.addr = UINT64_MAX - 15;
    expect_write_refused(&pair, nowhere);
    expect_working(&pair);
}

static void implicit_region_needs_its_exact_form(void)
{
    struct ibv_pd *pd = pd_new(device_open());

    assert_null(ibv_reg_mr(pd, private_pages(SIZE), SIZE_MAX, ON_DEMAND));
    assert_int_equal(errno, EINVAL);
    assert_null(ibv_reg_mr_iova(pd, NULL, SIZE_MAX, page_size(), ON_DEMAND));
    assert_int_equal(errno, EINVAL);
    assert_null(ibv_reg_mr(pd, NULL, SIZE_MAX, IBV_ACCESS_LOCAL_WRITE));
    assert_int_equal(errno, EINVAL);
}

static void datagrams_use_on_demand_regions(void)
{
    struct endpoint sender = endpoint_open(datagram_options());
    struct endpoint receiver = endpoint_open(datagram_options());

    endpoint_advance(&sender, endpoint_address(&receiver), IBV_QPS_RTS);
    endpoint_advance(&receiver, endpoint_address(&sender), IBV_QPS_RTS);
    sender.buffer = part_of(register_implicit(sender.pd), private_pages(SIZE), SIZE);
    receiver.buffer = region_register(receiver.pd, private_pages(SIZE), SIZE, ON_DEMAND);
    post_receive(&receiver, 0, datagram_slot(&receiver, 0));
    send_to(&sender, 7, DATAGRAM_SIZE, destination_of(&sender, &receiver));
    expect_datagram(&receiver, 0, 7);
}

static void prefetch_allocates_the_named_pages(void)
{
    struct ibv_pd *pd = pd_new(device_open());
    uint8_t *bytes = small_pages();
    struct region region = region_register(pd, bytes, SIZE, ON_DEMAND);
    struct ibv_sge sges[] = {
        span_of(region, page_size() - 1, 2).sge,
        span_of(part_of(register_implicit(pd), bytes, SIZE), 5 * page_size(), page_size()).sge,
    };

    assert_int_equal(ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, 0, sges, 2), 0);
    assert_int_equal(resident_pages(bytes), 0);
    assert_int_equal(ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, SYNCHRONOUS, sges, 2),
                     0);
    assert_int_equal(resident_pages(bytes), 3);
}

static int prefetch(struct ibv_pd *pd, struct span span, uint32_t flags)
{
    return ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, flags, &span.sge, 1);
}

static void bad_prefetches_are_refused(void)
{
    struct ibv_pd *pd = pd_new(device_open());
    uint8_t *bytes = small_pages();
    struct span good = span_all(region_register(pd, bytes, SIZE, ON_DEMAND)), bad = good;
    struct span nowhere = span_of(register_implicit(pd), 0, 1);

    assert_int_equal(prefetch(pd, good, 1 << 7), EINVAL);
    assert_int_equal(prefetch(pd, span_all(region_new(pd, MEMORY_ALIGNED, SIZE)), 0), EINVAL);
    assert_int_equal(prefetch(pd_new(pd->context), good, 0), EPERM);
    assert_int_equal(
        prefetch(pd, span_all(region_register(pd, bytes, SIZE, IBV_ACCESS_ON_DEMAND)), 0), EPERM);
    bad.sge.length++;
    assert_int_equal(prefetch(pd, bad, 0), EFAULT);
    bad.sge.lkey++;
    assert_int_equal(prefetch(pd, bad, 0), ENOENT);
    assert_int_equal(prefetch(pd, nowhere, SYNCHRONOUS), EFAULT);
    assert_int_equal(prefetch(pd, nowhere, 0), 0);
    assert_int_equal(ibv_advise_mr(pd, 99, 0, &good.sge, 1), EOPNOTSUPP);
    assert_int_equal(resident_pages(bytes), 0);
}

int main(int argc, char **argv)
{
    const struct test once[] = {
        TEST(capabilities_are_reported),
        TEST(only_the_pages_in_use_are_allocated),
        TEST(huge_region_works_and_stays_sparse),
        TEST(hole_fails_until_it_is_filled),
        TEST(implicit_region_reaches_every_kind_of_memory),
        TEST(implicit_region_refuses_unmapped_addresses),
        TEST(implicit_region_needs_its_exact_form),
        TEST(datagrams_use_on_demand_regions),
        TEST(request_right_after_a_raw_system_call_reads_the_new_pages),
        TEST(prefetch_allocates_the_named_pages),
        TEST(bad_prefetches_are_refused),
    };
    const struct test in_each_usage[] = {
        TEST(follows_replaced_pages),
        TEST(follows_replaced_shared_pages),
        TEST(follows_discarded_pages),
        TEST(follows_raw_system_calls),
        TEST(follows_pages_after_a_fork),
        TEST(obeys_the_protection),
        TEST(window_follows_its_region),
        TEST(reregistration_changes_the_kind),
        TEST(small_writes_follow_replaced_pages),
        TEST(source_that_is_unmapped_later_fails_its_request),
    };

    harness_init(argc, argv);

    bool passed = harness_run(once, ARRAY_SIZE(once), NULL);
    return !(run_over_usages(in_each_usage, ARRAY_SIZE(in_each_usage), NULL) && passed);
}
