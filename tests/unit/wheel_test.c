#include "sched/wheel.h"

#include "random.h"
#include "unit.h"

#define HORIZON_NS (WHEEL_SLOTS * WHEEL_SLOT_NS)

struct entry {
    struct list link;
    uint64_t due_ns;
};

static struct wheel wheel;

TEST(entries_expire_in_order_and_within_a_slot_of_their_time)
{
    static struct entry entries[3000];
    struct random random = {1};
    uint64_t now_ns = SECOND, latest_ns = 0;
    size_t inserted = 0, expired = 0;

    wheel_init(&wheel);
    while (expired < ARRAY_SIZE(entries)) {
        struct list due;

        for (int i = 0; i < 2 && inserted < ARRAY_SIZE(entries); i++) {
            struct entry *entry = &entries[inserted++];

            entry->due_ns = now_ns + random_below(&random, HORIZON_NS - 2 * WHEEL_SLOT_NS);
            wheel_insert(&wheel, &entry->link, entry->due_ns, now_ns);
        }
        now_ns = max_u64(now_ns, wheel_deadline_ns(&wheel));
        list_init(&due);
        wheel_expire(&wheel, now_ns, &due);
        list_for_each (entry, &due, struct entry, link) {
            assert_in_range(now_ns, entry->due_ns - WHEEL_SLOT_NS, entry->due_ns + WHEEL_SLOT_NS);
            assert_true(entry->due_ns + WHEEL_SLOT_NS >= latest_ns);
            latest_ns = entry->due_ns;
            expired++;
        }
    }
    assert_true(wheel_deadline_ns(&wheel) == NEVER);
}

TEST(a_far_entry_comes_at_the_horizon_and_a_withdrawn_one_never)
{
    struct list far, withdrawn, due;

    wheel_init(&wheel);
    list_init(&due);
    wheel_insert(&wheel, &far, 2 * SECOND, SECOND);
    wheel_insert(&wheel, &withdrawn, SECOND + MILLISECOND, SECOND);
    list_remove(&withdrawn);
    wheel_expire(&wheel, SECOND + HORIZON_NS / 2, &due);
    assert_true(list_is_empty(&due));
    wheel_expire(&wheel, SECOND + HORIZON_NS, &due);
    assert_true(due.next == &far && due.previous == &far);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_expire_in_order_and_within_a_slot_of_their_time),
        cmocka_unit_test(a_far_entry_comes_at_the_horizon_and_a_withdrawn_one_never),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
