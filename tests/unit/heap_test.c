#include "base/heap.h"

#include "random.h"
#include "unit.h"

#define NODES 200

/* The model is an array that is searched from end to end. */
static void compare_with_model(uint64_t seed, uint64_t lowest_key, uint64_t key_range)
{
    struct random random = {seed};
    struct heap heap = {0};
    struct heap_node nodes[NODES] = {0};
    bool held[NODES] = {0};

    for (int step = 0; step < 50000; step++) {
        size_t chosen = random_below(&random, NODES);

        if (heap.least && random_below(&random, 4) == 0)
            chosen = heap.least - nodes;
        if (held[chosen]) {
            heap_remove(&heap, &nodes[chosen]);
        } else {
            nodes[chosen].key = lowest_key + random_below(&random, key_range);
            heap_insert(&heap, &nodes[chosen]);
        }
        held[chosen] = !held[chosen];

        uint64_t least = key_range;
        for (size_t i = 0; i < NODES; i++) {
            assert_int_equal(heap_holds(&nodes[i]), held[i]);
            if (held[i] && nodes[i].key - lowest_key < least)
                least = nodes[i].key - lowest_key;
        }
        assert_int_equal(heap.least ? heap.least->key - lowest_key : key_range, least);
        assert_true(!heap.least || held[heap.least - nodes]);
    }
}

TEST(gives_the_least_key)
{
    compare_with_model(1, 0, 1000000);
}

TEST(takes_equal_keys)
{
    compare_with_model(2, 0, 3);
}

TEST(orders_keys_across_the_wrap)
{
    compare_with_model(3, UINT64_MAX - 20, 1000);
    compare_with_model(4, (uint64_t)INT64_MAX - 20, 1000);
}

TEST(removing_a_stranger_changes_nothing)
{
    struct heap heap = {0};
    struct heap_node member = {.key = 1}, stranger = {0};

    heap_remove(&heap, &stranger);
    assert_null(heap.least);
    heap_insert(&heap, &member);
    heap_remove(&heap, &stranger);
    assert_ptr_equal(heap.least, &member);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_the_least_key),
        cmocka_unit_test(takes_equal_keys),
        cmocka_unit_test(orders_keys_across_the_wrap),
        cmocka_unit_test(removing_a_stranger_changes_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
