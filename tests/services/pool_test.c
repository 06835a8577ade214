#include "services/rpc/pool.h"

#include <sys/mman.h>

#include "services/pattern.h"
#include "unit/random.h"
#include "unit/unit.h"

static bool map_chunk(struct pool *pool, size_t index, void *address, uint32_t *key)
{
    (void)pool;
    *key = 100 + index;
    return mprotect(address, POOL_CHUNK_BYTES, PROT_READ | PROT_WRITE) == 0;
}

TEST(buffers_never_overlap_and_all_room_comes_back)
{
    struct pool pool = {.map_chunk = map_chunk};
    struct random random = {1};
    void *buffers[64] = {0};
    size_t sizes[64];

    assert_int_equal(pool_init(&pool, 2 * POOL_CHUNK_BYTES), 0);
    for (size_t step = 0; step < 5000; step++) {
        size_t i = step < 5000 - 64 ? random_below(&random, 64) : step % 64;

        assert_true(!buffers[i] || pattern_holds(buffers[i], sizes[i], i));
        pool_release(&pool, buffers[i]);
        sizes[i] = random_below(&random, 1 << random_below(&random, 18));
        buffers[i] = step < 5000 - 64 ? pool_alloc(&pool, sizes[i]) : NULL;
        if (buffers[i])
            pattern_fill(buffers[i], sizes[i], i);
    }
    assert_int_equal(pool.used, 0);
    assert_non_null(pool_alloc(&pool, POOL_CHUNK_BYTES));
    assert_non_null(pool_alloc(&pool, POOL_CHUNK_BYTES));
    assert_null(pool_alloc(&pool, 1));
    pool_destroy(&pool);
}

TEST(a_held_buffer_outlasts_its_release)
{
    struct pool pool = {.map_chunk = map_chunk};
    uint32_t key;

    assert_int_equal(pool_init(&pool, 1), 0);

    char *buffer = pool_alloc(&pool, 4096);
    assert_true(pool_find_key(&pool, buffer + 1000, 100, &key) && key == 100);
    assert_false(pool_find_key(&pool, &key, 1, &key));
    assert_null(pool_hold(&pool, buffer + 1000, 4000));
    assert_ptr_equal(pool_hold(&pool, buffer + 1000, 3096), buffer);
    pool_release(&pool, buffer);
    assert_int_equal(pool.used, 4096);
    pool_release(&pool, buffer);
    assert_null(pool_hold(&pool, buffer, 1));
    pool_destroy(&pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buffers_never_overlap_and_all_room_comes_back),
        cmocka_unit_test(a_held_buffer_outlasts_its_release),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
