#include "sched/class.h"

#include <errno.h>

#include "base/util.h"
#include "unit.h"

/* Every `gap_ns`, a burst of `requests`, each of `size_bytes`. */
struct load {
    enum load_class class;
    uint64_t requests, size_bytes, gap_ns;
    bool drains;
};

static const struct load loads[] = {
    {CLASS_LATENCY, 1, 16, 2 * MICROSECOND, true},
    {CLASS_LATENCY, 4, 1000, 10 * MICROSECOND, true},
    {CLASS_RATE, 32, 16, 20 * MICROSECOND, true},
    {CLASS_RATE, 1, 16, MICROSECOND, false}, /* It always has a backlog. */
    {CLASS_RATE, 1, 16, 100, true},          /* The device is faster than the tenant. */
    {CLASS_BULK, 1, MIB, 200 * MICROSECOND, false},
    {CLASS_BULK, 1, 4 * KIB, 5 * MICROSECOND, true},
};

struct tenant {
    struct classifier classifier;
    uint64_t now_ns;
};

static enum load_class class_after(struct tenant *tenant, const struct load *load,
                                   uint64_t duration_ns)
{
    for (uint64_t end_ns = tenant->now_ns + duration_ns; tenant->now_ns < end_ns;) {
        tenant->now_ns += load->gap_ns;
        classifier_observe(&tenant->classifier, load->requests, load->requests * load->size_bytes,
                           load->drains, tenant->now_ns);
    }
    return classifier_class(&tenant->classifier, tenant->now_ns);
}

TEST(any_class_follows_any_other_within_three_milliseconds_and_stays)
{
    for (size_t from = 0; from < ARRAY_SIZE(loads); from++) {
        for (size_t to = 0; to < ARRAY_SIZE(loads); to++) {
            struct tenant tenant = {.now_ns = 100 * SECOND};

            assert_int_equal(class_after(&tenant, &loads[from], 5500 * MICROSECOND),
                             loads[from].class);
            assert_int_equal(class_after(&tenant, &loads[to], 3 * MILLISECOND), loads[to].class);
            for (int i = 0; i < 10; i++)
                assert_int_equal(class_after(&tenant, &loads[to], MILLISECOND), loads[to].class);
        }
    }
}

TEST(a_tenant_is_idle_until_its_first_request)
{
    struct classifier classifier = {0};

    classifier_observe(&classifier, 0, 0, true, 5);
    assert_int_equal(classifier_class(&classifier, 5), CLASS_IDLE);
    classifier_observe(&classifier, 1, 16, true, 10);
    assert_int_equal(classifier_class(&classifier, 10), CLASS_LATENCY);
}

TEST(a_class_is_remembered_for_ten_seconds)
{
    struct tenant tenant = {0};

    class_after(&tenant, &loads[0], 5 * MILLISECOND);
    assert_int_equal(classifier_class(&tenant.classifier, tenant.now_ns + 10 * SECOND - 1),
                     CLASS_LATENCY);
    assert_int_equal(classifier_class(&tenant.classifier, tenant.now_ns + 10 * SECOND), CLASS_IDLE);
}

TEST(heartbeats_keep_a_tenant_protected)
{
    static const struct load heartbeat = {CLASS_LATENCY, 1, 64, 9 * SECOND, true};
    struct tenant tenant = {0};

    for (int beat = 0; beat < 10; beat++) {
        assert_int_equal(class_after(&tenant, &heartbeat, 1), CLASS_LATENCY);
        assert_int_equal(classifier_class(&tenant.classifier, tenant.now_ns + heartbeat.gap_ns),
                         CLASS_LATENCY);
    }
}

TEST(a_pin_overrides_behaviour_and_silence)
{
    for (enum load_class pin = CLASS_LATENCY; pin < CLASS_COUNT; pin++) {
        for (size_t i = 0; i < ARRAY_SIZE(loads); i++) {
            struct tenant tenant = {.classifier.pinned = pin};

            assert_int_equal(class_after(&tenant, &loads[i], 5 * MILLISECOND), pin);
            assert_int_equal(classifier_class(&tenant.classifier, 60 * SECOND), pin);
            tenant.classifier.pinned = CLASS_IDLE;
            assert_int_equal(classifier_class(&tenant.classifier, tenant.now_ns), loads[i].class);
        }
    }
}

TEST(every_class_but_idle_can_be_named)
{
    enum load_class parsed;

    for (enum load_class each = CLASS_LATENCY; each < CLASS_COUNT; each++) {
        assert_int_equal(class_parse(class_name(each), &parsed), 0);
        assert_int_equal(parsed, each);
    }
    assert_int_equal(class_parse("RaTe", &parsed), 0);
    assert_int_equal(parsed, CLASS_RATE);
    assert_int_equal(class_parse("idle", &parsed), -EINVAL);
    assert_int_equal(class_parse("lat", &parsed), -EINVAL);
    assert_int_equal(class_parse("", &parsed), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_class_follows_any_other_within_three_milliseconds_and_stays),
        cmocka_unit_test(a_tenant_is_idle_until_its_first_request),
        cmocka_unit_test(a_class_is_remembered_for_ten_seconds),
        cmocka_unit_test(heartbeats_keep_a_tenant_protected),
        cmocka_unit_test(a_pin_overrides_behaviour_and_silence),
        cmocka_unit_test(every_class_but_idle_can_be_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
