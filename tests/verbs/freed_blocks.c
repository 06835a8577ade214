/*
 * glibc's malloc returns pages to the kernel by internal calls that no library can intercept. An
 * old key must not reach the pages that replace the returned pages, and must still reach the pages
 * that malloc kept.
 */
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "fixture/kernel.h"
#include "fixture/old_key.h"

#define SIZE (128 * KIB)
#define LARGE (16 * MIB)
#define MAX_ATTEMPTS 64

struct free_method {
    const char *name;
    uint8_t *(*allocate)(void); /* Returns a block of SIZE bytes. */
    /* Makes malloc discard the pages. Returns an owned block of SIZE bytes at the same address. */
    uint8_t *(*replace)(uint8_t *block);
    size_t kept_size; /* The bytes at each end whose pages malloc may keep for its metadata. */
};

struct variant {
    const char *name;
    bool is_aligned; /* Register only the whole pages inside the block. */
    bool forks_before;
    bool forks_after;
};

static const struct variant *variant;

static int free_block(void *block)
{
    free(block);
    return 0;
}

/* Setting a threshold also keeps malloc from adjusting either threshold by itself. */
static void tune_malloc(int mmap_threshold, int trim_threshold)
{
    assert_true(mallopt(M_MMAP_THRESHOLD, mmap_threshold));
    assert_true(mallopt(M_TRIM_THRESHOLD, trim_threshold));
    assert_true(mallopt(M_TOP_PAD, 0));
}

/* Allocates blocks until malloc returns this address again. */
static uint8_t *allocate_again(uintptr_t address)
{
    uint8_t *blocks[MAX_ATTEMPTS];
    size_t count = 0;

    do
        blocks[count] = malloc(SIZE);
    while ((uintptr_t)blocks[count++] != address && count < MAX_ATTEMPTS);
    for (size_t i = 0; i < count; i++)
        own(blocks[i], free_block);
    skip_if((uintptr_t)blocks[count - 1] != address, "malloc did not use the address again");
    return blocks[count - 1];
}

static uint8_t *allocate_mapped(void)
{
    tune_malloc(SIZE / 2, LARGE);
    return malloc(SIZE);
}

static uint8_t *free_and_allocate(uint8_t *block)
{
    const uintptr_t address = (uintptr_t)block;

    free(block);
    return allocate_again(address);
}

static uint8_t *grow_and_allocate(uint8_t *block)
{
    const uintptr_t address = (uintptr_t)block;
    uint8_t *grown = own(realloc(block, LARGE), free_block);

    expect_bytes(grown + SIZE / 4, SIZE / 2, OLD_BYTE);
    return allocate_again(address);
}

/*
 * Allocates at the top of the heap. A free gap below takes other code's small blocks, which would
 * otherwise lie above this block.
 */
static uint8_t *allocate_at_top(int trim_threshold)
{
    tune_malloc(LARGE, trim_threshold);

    void *volatile gap = malloc(4 * SIZE);
    void *volatile spacer = malloc(SIZE);
    uint8_t *block = malloc(SIZE);

    free(gap);
    own(spacer, free_block);
    return block;
}

static uint8_t *allocate_for_heap_trim(void)
{
    return allocate_at_top(SIZE / 2);
}

static uint8_t *trim_heap_and_allocate(uint8_t *block)
{
    const uintptr_t address = (uintptr_t)block;

    free(block);
    skip_if((uintptr_t)sbrk(0) > address + SIZE / 8, "the block was not at the top of the heap");
    return allocate_again(address);
}

static uint8_t *allocate_inside_heap(void)
{
    uint8_t *block = allocate_at_top(LARGE);

    own(malloc(8 * SIZE), free_block); /* This is too large for the gap. */
    return block;
}

static uint8_t *malloc_trim_and_allocate(uint8_t *block)
{
    const uintptr_t address = (uintptr_t)block;

    free(block);
    assert_int_equal(malloc_trim(0), 1);
    return allocate_again(address);
}

static void allocate_into(void *result)
{
    *(void **)result = malloc(SIZE);
}

/* Each new thread reuses the arena of the previous thread, which has ended. */
static uint8_t *allocate_in_thread(void)
{
    void *block;

    tune_malloc(LARGE, SIZE / 2);
    thread_join(thread_start(allocate_into, &block));
    return block;
}

/* A short-lived thread of the library may have used the arena, and left a block above this one. */
static uint8_t *trim_arena_and_allocate(uint8_t *block)
{
    const uintptr_t address = (uintptr_t)block;
    const size_t size_before = mallinfo2().arena;

    free(block);
    skip_if(mallinfo2().arena + SIZE / 2 > size_before,
            "the block was not at the top of its arena");

    uint8_t *fresh = own(allocate_in_thread(), free_block);

    skip_if((uintptr_t)fresh != address, "malloc did not use the address again");
    return fresh;
}

static const struct free_method free_methods[] = {
    {"free_of_a_mapped_block", allocate_mapped, free_and_allocate, 0},
    {"realloc_of_a_mapped_block", allocate_mapped, grow_and_allocate, 0},
    {"trim_of_the_main_heap", allocate_for_heap_trim, trim_heap_and_allocate, SIZE / 8},
    {"trim_of_a_thread_arena", allocate_in_thread, trim_arena_and_allocate, SIZE / 8},
    {"malloc_trim", allocate_inside_heap, malloc_trim_and_allocate, SIZE / 8},
};

static struct old_key register_block(const struct pair *pair, uint8_t *block,
                                     size_t replaced_offset, size_t replaced_size)
{
    const size_t alignment = variant->is_aligned ? page_size() : 1;
    const uintptr_t start = align_up((uintptr_t)block, alignment);
    const uintptr_t end = align_down((uintptr_t)block + SIZE, alignment);
    struct old_key key =
        old_key_new(pair, (uint8_t *)start, end - start, block + replaced_offset, replaced_size);

    if (variant->forks_before)
        fork_and_join();
    return key;
}

static void expect_secret_kept(const struct old_key *key, uint8_t *block)
{
    memset(block, SECRET_BYTE, SIZE);
    if (variant->forks_after)
        fork_and_join();
    old_key_try(key);
    expect_bytes(block, SIZE, SECRET_BYTE);
}

static struct pair pair_for_blocks(void)
{
    skip_without_glibc_malloc();
    skip_if(page_size() > SIZE / 16, "pages are too large for this test");
    return old_key_pair(SIZE);
}

static void old_key_misses_the_next_block(void)
{
    const struct free_method *free_method = &free_methods[test_index()];
    struct pair pair = pair_for_blocks();
    uint8_t *block = free_method->allocate();
    struct old_key key =
        register_block(&pair, block, free_method->kept_size, SIZE - 2 * free_method->kept_size);

    expect_secret_kept(&key, free_method->replace(block));
}

static void realloc_that_shrinks_and_grows_again(void)
{
    struct pair pair = pair_for_blocks();
    uint8_t *block = allocate_mapped();
    const uintptr_t address = (uintptr_t)block;
    struct old_key key = register_block(&pair, block, 3 * SIZE / 4, SIZE / 4);
    uint8_t *shrunk = realloc(block, SIZE / 2);

    assert_int_equal((uintptr_t)shrunk, address);
    block = own(realloc(shrunk, SIZE), free_block);
    skip_if((uintptr_t)block != address, "the block did not grow in place");
    expect_secret_kept(&key, block);
    expect_live(&pair, span_of(key.region, 0, SIZE / 4));
}

/* A registration cache reuses a key until it sees an unmapping, and nothing is unmapped here. */
static void block_that_keeps_its_pages_keeps_its_key(void)
{
    struct pair pair = pair_for_blocks();
    uint8_t *block = allocate_inside_heap();
    struct region region = region_use(&pair, block, SIZE, FULL_ACCESS);

    free_and_allocate(block);
    expect_live(&pair, span_all(region));
    fork_and_join();
    expect_live(&pair, span_all(region));
}

static void block_in_use_keeps_its_key_through_malloc_trim(void)
{
    struct pair pair = pair_for_blocks();
    uint8_t *block = own(allocate_inside_heap(), free_block);
    struct region region = region_use(&pair, block, SIZE, FULL_ACCESS);

    span_fill(span_all(region), 1);
    malloc_trim(0);
    expect_span(span_all(region), 1);
    expect_live(&pair, span_all(region));
}

static void failed_realloc_leaves_the_region_working(void)
{
    struct pair pair = pair_for_blocks();
    struct region region = region_use(&pair, own(allocate_mapped(), free_block), SIZE, FULL_ACCESS);
    void *volatile block = region.bytes;
    void *grown = realloc(block, PTRDIFF_MAX / 2);

    assert_true(!grown);
    free(grown);
    expect_live(&pair, span_all(region));
}

int main(int argc, char **argv)
{
    static const struct variant variants[] = {
        {.name = "aligned", .is_aligned = true},
        {.name = "unaligned"},
        {.name = "aligned-fork-before", .is_aligned = true, .forks_before = true},
        {.name = "unaligned-fork-after", .forks_after = true},
    };
    const struct test harmless[] = {
        TEST(block_that_keeps_its_pages_keeps_its_key),
        TEST(block_in_use_keeps_its_key_through_malloc_trim),
        TEST(failed_realloc_leaves_the_region_working),
    };
    struct test tests[ARRAY_SIZE(free_methods) + 1];

    harness_init(argc, argv);
    for (size_t i = 0; i < ARRAY_SIZE(free_methods); i++)
        tests[i] = (struct test){free_methods[i].name, old_key_misses_the_next_block};
    tests[ARRAY_SIZE(free_methods)] = TEST(realloc_that_shrinks_and_grows_again);

    bool passed = run_over_usages(harmless, ARRAY_SIZE(harmless), NULL);

    for (size_t i = 0; i < ARRAY_SIZE(variants); i++) {
        variant = &variants[i];
        passed &= run_over_usages(tests, ARRAY_SIZE(tests), variant->name);
    }
    return !passed;
}
