#include "sched/fair.h"

#include "base/util.h"
#include "random.h"
#include "unit.h"

struct leaf {
    struct fair_node node;
    uint64_t cost_ns; /* Of each turn. */
    uint64_t served_ns;
};

static void start_leaf(struct leaf *leaf, struct fair_node *parent, uint32_t weight,
                       uint64_t cost_ns)
{
    *leaf = (struct leaf){.cost_ns = cost_ns};
    fair_init(&leaf->node, parent, weight);
    fair_wake(&leaf->node);
}

static struct leaf *serve_turn(struct fair_node *root)
{
    struct fair_node *node = fair_next(root);

    assert_non_null(node);

    struct leaf *leaf = container_of(node, struct leaf, node);
    fair_charge(node, leaf->cost_ns);
    leaf->served_ns += leaf->cost_ns;
    return leaf;
}

static void serve_for(struct fair_node *root, uint64_t duration_ns)
{
    for (uint64_t now_ns = 0; now_ns < duration_ns;)
        now_ns += serve_turn(root)->cost_ns;
}

/* To a hundredth of the expected service. */
#define assert_served(leaf, expected_ns) \
    assert_in_range((leaf).served_ns, (expected_ns)*99 / 100, (expected_ns)*101 / 100)

static void check_weights(uint64_t start_time)
{
    struct fair_node root;
    struct leaf light, middle, heavy;

    fair_init(&root, NULL, 1);
    root.present = start_time;
    start_leaf(&light, &root, 1, MICROSECOND);
    start_leaf(&middle, &root, 3, MICROSECOND);
    start_leaf(&heavy, &root, 1000, MICROSECOND);
    serve_for(&root, 1004 * MILLISECOND);
    assert_served(light, MILLISECOND);
    assert_served(middle, 3 * MILLISECOND);
    assert_served(heavy, 1000 * MILLISECOND);
}

TEST(service_follows_weights)
{
    check_weights(0);
}

TEST(virtual_time_may_wrap)
{
    check_weights(UINT64_MAX - 500 * MILLISECOND);
    check_weights(INT64_MAX - 500 * MILLISECOND);
}

TEST(a_weight_may_change_under_load)
{
    struct fair_node root;
    struct leaf first, second;

    fair_init(&root, NULL, 1);
    start_leaf(&first, &root, 1, MICROSECOND);
    start_leaf(&second, &root, 1, MICROSECOND);
    serve_for(&root, 20 * MILLISECOND);
    second.node.weight = 4;
    serve_for(&root, 50 * MILLISECOND);
    assert_served(first, 20 * MILLISECOND);
    assert_served(second, 50 * MILLISECOND);
}

TEST(more_tenants_gain_an_account_nothing)
{
    struct fair_node root, modest, greedy;
    struct leaf only, many[20];

    fair_init(&root, NULL, 1);
    fair_init(&modest, &root, 1);
    fair_init(&greedy, &root, 1);
    start_leaf(&only, &modest, 1, MICROSECOND);
    for (size_t i = 0; i < ARRAY_SIZE(many); i++)
        start_leaf(&many[i], &greedy, 1000, MICROSECOND);
    serve_for(&root, 200 * MILLISECOND);
    assert_served(only, 100 * MILLISECOND);
    for (size_t i = 0; i < ARRAY_SIZE(many); i++)
        assert_served(many[i], 5 * MILLISECOND);
}

TEST(request_size_buys_nothing)
{
    struct fair_node root;
    struct leaf small, large;

    fair_init(&root, NULL, 1);
    start_leaf(&small, &root, 1000, 100);
    start_leaf(&large, &root, 1000, 20 * MICROSECOND);
    serve_for(&root, 20 * MILLISECOND);
    assert_served(small, 10 * MILLISECOND);
    assert_served(large, 10 * MILLISECOND);
}

TEST(a_light_tenant_goes_first)
{
    struct random random = {1};
    struct fair_node root, accounts[2];
    struct leaf light, bulk[8];

    fair_init(&root, NULL, 1);
    for (size_t i = 0; i < ARRAY_SIZE(accounts); i++)
        fair_init(&accounts[i], &root, 1);
    for (size_t i = 0; i < ARRAY_SIZE(bulk); i++)
        start_leaf(&bulk[i], &accounts[0], 1, 800);
    serve_for(&root, MILLISECOND); /* Use up the bulk leaves' own credit for waking. */
    for (size_t i = 0; i < ARRAY_SIZE(accounts); i++) {
        start_leaf(&light, &accounts[i], 1, 50);
        for (int request = 0; request < 10000; request++) {
            fair_sleep(&light.node);
            serve_for(&root, 2 * MICROSECOND + random_below(&random, 5 * MICROSECOND));
            fair_wake(&light.node);
            assert_ptr_equal(serve_turn(&root), &light);
        }
        fair_sleep(&light.node);
    }
}

/* The last two sleeps are so long that virtual time wraps halfway, and nearly all the way. */
TEST(a_sleeper_gains_one_bounded_burst)
{
    static const uint64_t sleeps_s[] = {1, 3600, 9100000, 18000000};

    for (size_t i = 0; i < ARRAY_SIZE(sleeps_s); i++) {
        struct fair_node root;
        struct leaf sleeper, busy;

        fair_init(&root, NULL, 1);
        start_leaf(&busy, &root, 1, SECOND);
        start_leaf(&sleeper, &root, 1, 100);
        fair_sleep(&sleeper.node);
        serve_for(&root, sleeps_s[i] * SECOND);
        busy.cost_ns = 100;
        serve_turn(&root);

        fair_wake(&sleeper.node);
        while (serve_turn(&root) == &sleeper && sleeper.served_ns < MILLISECOND)
            ;
        assert_in_range(sleeper.served_ns, FAIR_WAKE_CREDIT_NS, FAIR_WAKE_CREDIT_NS + 200);
    }
}

TEST(sleeping_between_requests_forgives_no_debt)
{
    struct fair_node root;
    struct leaf honest, sly;

    fair_init(&root, NULL, 1);
    start_leaf(&honest, &root, 1, MICROSECOND);
    start_leaf(&sly, &root, 1, 20 * MICROSECOND);
    while (honest.served_ns + sly.served_ns < 20 * MILLISECOND) {
        serve_turn(&root);
        fair_sleep(&sly.node);
        fair_wake(&sly.node);
    }
    assert_served(sly, 10 * MILLISECOND);
}

TEST(whoever_has_work_is_served_and_nobody_else)
{
    struct random random = {2};
    struct fair_node root, accounts[3];
    struct leaf leaves[6] = {0};
    unsigned awake = 0;

    fair_init(&root, NULL, 1);
    for (size_t i = 0; i < ARRAY_SIZE(accounts); i++)
        fair_init(&accounts[i], &root, 1 + i);
    for (size_t i = 0; i < ARRAY_SIZE(leaves); i++)
        fair_init(&leaves[i].node, &accounts[i % ARRAY_SIZE(accounts)], 1 + i);
    for (int step = 0; step < 200000; step++) {
        size_t chosen = random_below(&random, ARRAY_SIZE(leaves));

        if (random_below(&random, 3) == 0) {
            fair_wake(&leaves[chosen].node);
            awake |= 1U << chosen;
        } else {
            fair_sleep(&leaves[chosen].node);
            awake &= ~(1U << chosen);
        }
        fair_charge(&leaves[random_below(&random, ARRAY_SIZE(leaves))].node,
                    random_below(&random, 20 * MICROSECOND));

        struct fair_node *next = fair_next(&root);
        assert_int_equal(fair_has_work(&root), awake != 0);
        assert_int_equal(next != NULL, awake != 0);
        if (next) {
            unsigned served = 1U << (container_of(next, struct leaf, node) - leaves);

            assert_true(awake & served);
        }
    }
}

TEST(a_thousand_leaves_each_get_their_share)
{
    static struct leaf leaves[1000];
    struct random random = {3};
    struct fair_node root;
    uint64_t total_weight = 0;

    fair_init(&root, NULL, 1);
    for (size_t i = 0; i < ARRAY_SIZE(leaves); i++) {
        start_leaf(&leaves[i], &root, 1 + random_below(&random, 4),
                   MICROSECOND + random_below(&random, 4 * MICROSECOND));
        total_weight += leaves[i].node.weight;
    }
    serve_for(&root, total_weight * 2 * MILLISECOND);
    for (size_t i = 0; i < ARRAY_SIZE(leaves); i++)
        assert_served(leaves[i], leaves[i].node.weight * 2 * MILLISECOND);
}

/* This many leaves use the FIFO, whose order is only approximate. */
TEST(a_crowd_gets_its_weights_whatever_its_turns_cost)
{
    static struct fair_node root, leaves[500];
    static double served[ARRAY_SIZE(leaves)];
    struct random random = {1};

    fair_init(&root, NULL, 1);
    for (size_t i = 0; i < ARRAY_SIZE(leaves); i++) {
        fair_init(&leaves[i], &root, i % 50 ? 1 : 3);
        fair_wake(&leaves[i]);
    }
    for (int turn = 0; turn < 2000000; turn++) {
        struct fair_node *leaf = fair_next(&root);
        uint64_t cost_ns = 1000 + 100 * ((leaf - leaves) % 9) + random_below(&random, 300);

        served[leaf - leaves] += (double)cost_ns / leaf->weight;
        fair_charge(leaf, cost_ns);
    }
    for (size_t i = 0; i < ARRAY_SIZE(leaves); i++)
        assert_float_equal(served[i] / served[0], 1, 0.01);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(service_follows_weights),
        cmocka_unit_test(virtual_time_may_wrap),
        cmocka_unit_test(a_weight_may_change_under_load),
        cmocka_unit_test(more_tenants_gain_an_account_nothing),
        cmocka_unit_test(request_size_buys_nothing),
        cmocka_unit_test(a_light_tenant_goes_first),
        cmocka_unit_test(a_sleeper_gains_one_bounded_burst),
        cmocka_unit_test(sleeping_between_requests_forgives_no_debt),
        cmocka_unit_test(whoever_has_work_is_served_and_nobody_else),
        cmocka_unit_test(a_thousand_leaves_each_get_their_share),
        cmocka_unit_test(a_crowd_gets_its_weights_whatever_its_turns_cost),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
