/* The interval tree, against a plain array. */
#include "base/interval_tree.h"

#include <stdbool.h>

#include "random.h"
#include "unit.h"

#define INTERVALS 300
#define SPACE 1000

static struct interval intervals[INTERVALS];
static bool is_in_tree[INTERVALS];

static void expect_same_overlaps(const struct interval_tree *tree, uint64_t start, uint64_t end)
{
    bool is_found[INTERVALS] = {0};
    uint64_t last_start = 0;

    for (struct interval *found = NULL; (found = interval_tree_next(tree, start, end, found));) {
        assert_false(is_found[found - intervals]);
        assert_true(found->start >= last_start);
        is_found[found - intervals] = true;
        last_start = found->start;
    }
    for (size_t i = 0; i < INTERVALS; i++)
        assert_int_equal(is_found[i], is_in_tree[i] && start < end && intervals[i].start < end &&
                                          start < intervals[i].end);
}

TEST(every_overlap_is_found_once_and_in_order)
{
    struct interval_tree tree = {0};
    struct random random = {1};

    for (int step = 0; step < 5000; step++) {
        size_t i = random_below(&random, INTERVALS);
        uint64_t start = random_below(&random, SPACE);

        if (is_in_tree[i]) {
            interval_tree_remove(&tree, &intervals[i]);
        } else {
            intervals[i].start = random_below(&random, SPACE);
            intervals[i].end = intervals[i].start + 1 + random_below(&random, i % 10 ? 10 : SPACE);
            interval_tree_add(&tree, &intervals[i]);
        }
        is_in_tree[i] = !is_in_tree[i];
        expect_same_overlaps(&tree, start, start + random_below(&random, 50));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_overlap_is_found_once_and_in_order)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
