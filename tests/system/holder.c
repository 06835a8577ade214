/*
 * system-holder KIND [thread] [busy] [on-demand] [prefetched] [replaced]
 *
 * Registers 4 MiB of one kind of memory on fv0, and checks that traffic reaches it. Its other
 * regions are smaller. `thread` starts a thread first, and `busy` keeps the traffic going. The
 * region can be paged `on-demand`, then be `prefetched`, and then have its pages `replaced`. The
 * program prints "ready", and then runs until it is killed. It exits with 77 if it cannot get that
 * kind of memory.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "verbs/fixture/kernel.h"
#include "verbs/fixture/usage.h"

#define SIZE (4 * MIB)
#define LARGE_SIZE (GIB + 2 * MIB)
#define LIFETIME_SECONDS 240

static uint8_t *map_memfd(const char *name)
{
    int fd = memfd_create(name, MFD_ALLOW_SEALING);

    assert_return_code(ftruncate(fd, SIZE), errno);
    return memory_map(SIZE, MAP_SHARED, fd);
}

static uint8_t *map_huge_pages(void)
{
    void *pages =
        mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);

    skip_if(pages == MAP_FAILED, "this host has no huge pages to spare");
    return pages;
}

static bool is(const char *kind, const char *name)
{
    return strcmp(kind, name) == 0;
}

static uint8_t *allocate(const char *kind, size_t size)
{
    if (is(kind, "memfd") || is(kind, "fairverbs"))
        return map_memfd(kind);
    if (is(kind, "hugetlb"))
        return map_huge_pages();

    uint8_t *pages = memory_map(size, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (is(kind, "thp"))
        madvise(pages, size, MADV_HUGEPAGE);
    if (is(kind, "direct-io"))
        skip_if(open("/proc/self/exe", O_RDONLY | O_DIRECT) < 0, "direct I/O is refused here");
    return pages;
}

static bool has_word(char **words, const char *word)
{
    while (*words && !is(*words, word))
        words++;
    return *words;
}

static struct region register_for(const struct pair *pair, uint8_t *bytes, size_t size,
                                  unsigned access)
{
    struct region region = region_register(pair->a.pd, bytes, size, access);
    struct pair reversed = pair_reversed(pair);

    expect_delivery(&reversed, IBV_WR_RDMA_WRITE, span_all(pair->b.buffer),
                    span_of(region, size - pair->b.buffer.size, pair->b.buffer.size));
    return region;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    harness_init_for("fv0");
    alarm(LIFETIME_SECONDS);
    if (has_word(argv, "thread"))
        start_idle_thread();

    size_t size = is(argv[1], "large") ? LARGE_SIZE : SIZE;
    uint8_t *bytes = allocate(argv[1], size);
    struct pair pair = pair_open(default_options());
    unsigned access = FULL_ACCESS | (has_word(argv, "on-demand") ? IBV_ACCESS_ON_DEMAND : 0);
    struct region region = register_for(&pair, bytes, size, access);
    struct ibv_sge whole = span_all(region).sge;

    if (is(argv[1], "two-contexts")) {
        struct pair second = pair_open(default_options());

        register_for(&second, bytes, size, access);
    }
    if (is(argv[1], "forked"))
        fork_and_join();
    if (has_word(argv, "prefetched"))
        assert_int_equal(
            ibv_advise_mr(pair.a.pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, 0, &whole, 1), 0);
    if (has_word(argv, "replaced"))
        pages_replace(bytes, size);
    puts("ready");
    fflush(stdout);
    while (has_word(argv, "busy"))
        region_make_busy(&pair, region);
    pause();
    return 0;
}
