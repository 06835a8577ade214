#include "base/table.h"

#include <errno.h>

#include "random.h"
#include "unit.h"

#define CAPACITY 40

static void add_to_both(struct table *table, void **model)
{
    uint32_t lowest = 0, handle;

    while (lowest < CAPACITY && model[lowest])
        lowest++;
    assert_int_equal(table_find_free(table, &handle), lowest < CAPACITY ? 0 : -ENOMEM);
    if (lowest == CAPACITY)
        return;
    assert_int_equal(handle, lowest);
    model[handle] = &model[handle];
    table_put(table, handle, model[handle]);
}

TEST(gives_the_lowest_free_handle_until_full)
{
    struct random random = {1};
    struct table table;
    void *model[CAPACITY] = {0};

    assert_int_equal(table_init(&table, CAPACITY), 0);
    for (int step = 0; step < 50000; step++) {
        uint32_t handle = random_below(&random, CAPACITY);
        uint64_t percent_adds = step / 1000 % 2 ? 5 : 70; /* It fills and drains in turn. */

        if (random_below(&random, 100) < percent_adds) {
            add_to_both(&table, model);
        } else if (model[handle]) {
            table_remove(&table, handle);
            model[handle] = NULL;
        }
        for (uint32_t i = 0; i < CAPACITY; i++)
            assert_ptr_equal(table_get(&table, i), model[i]);
    }
    table_destroy(&table);
}

TEST(any_number_may_be_looked_up)
{
    struct table table;

    assert_int_equal(table_init(&table, CAPACITY), 0);
    assert_null(table_get(&table, 0));
    table_put(&table, 0, &table);
    assert_null(table_get(&table, 1));
    assert_null(table_get(&table, CAPACITY));
    assert_null(table_get(&table, UINT32_MAX));
    table_destroy(&table);
}

TEST(a_handle_that_was_not_used_stays_free)
{
    struct table table;
    uint32_t first, second;

    assert_int_equal(table_init(&table, CAPACITY), 0);
    assert_int_equal(table_find_free(&table, &first), 0);
    assert_int_equal(table_find_free(&table, &second), 0);
    assert_int_equal(first, second);
    table_destroy(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_the_lowest_free_handle_until_full),
        cmocka_unit_test(any_number_may_be_looked_up),
        cmocka_unit_test(a_handle_that_was_not_used_stays_free),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
