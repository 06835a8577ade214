/* A tenant's spec, and its round trip through the environment. */
#include "params/tenant_spec.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "unit.h"

static struct reason reason;

static void assert_survives_the_environment(const struct tenant_spec *spec)
{
    struct tenant_spec imported;

    assert_true(tenant_spec_is_valid(spec));
    assert_int_equal(tenant_spec_export(spec), 0);
    assert_int_equal(tenant_spec_import(&imported, &reason), 0);
    assert_string_equal(imported.name, spec->name);
    assert_int_equal(imported.run_id, spec->run_id);
    assert_int_equal(imported.weight, spec->weight);
    assert_int_equal(imported.pinned_class, spec->pinned_class);
    assert_memory_equal(&imported.ceilings, &spec->limits, sizeof(spec->limits));
}

TEST(an_inner_run_inherits_nothing_from_an_outer_one)
{
    assert_survives_the_environment(
        &(struct tenant_spec){"größe = 1", UINT64_MAX, LIMIT_WEIGHT, CLASS_BULK,
                              .limits = {1234567, GIB, GOVERNOR_NO_WAITS}});
    assert_survives_the_environment(&(struct tenant_spec){.name = "inner"});
}

TEST(with_no_name_a_process_is_its_own_tenant)
{
    struct tenant_spec spec;

    clearenv();
    assert_int_equal(tenant_spec_import(&spec, &reason), 0);
    assert_string_equal(spec.name, "tenant_spec_test");
    assert_int_not_equal(spec.run_id, 0);
}

TEST(a_bad_variable_is_named)
{
    static const char *const cases[][2] = {
        {"FAIRVERBS_TENANT", "two\nlines"},
        {"FAIRVERBS_WEIGHT", "0"},
        {"FAIRVERBS_WEIGHT", "1001"},
        {"FAIRVERBS_CLASS", "idle"},
        {"FAIRVERBS_MAX_RATE", "10Gbps"},
        {"FAIRVERBS_RUN_ID", "x"},
        {"FAIRVERBS_MAX_RATE", "0"},
        {"FAIRVERBS_CHUNK_SIZE", "1K"},
        {"PERF_CHUNK_SIZE", "4097"},
        {"PERF_DUMMY_FACTOR", "0"},
        {"TB_TARGET_RATE", "2305843009213693952"},
    };
    struct tenant_spec spec;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        clearenv();
        setenv(cases[i][0], cases[i][1], 1);
        assert_int_equal(tenant_spec_import(&spec, &reason), -EINVAL);
        assert_non_null(strstr(reason.text, cases[i][0]));
    }
    clearenv();
}

TEST(names_are_short_and_printable)
{
    static const char *const refused[] = {"", "tab\t", "\x1b[2J", "\xff", "cut\xc3", "\xc2\x9b"};
    struct tenant_spec spec = {0};
    char longest[LIMIT_NAME_SIZE + 1] = {0};

    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        assert_int_equal(tenant_spec_set_name(&spec, refused[i], &reason), -EINVAL);
    memset(longest, 'x', LIMIT_NAME_SIZE);
    assert_int_equal(tenant_spec_set_name(&spec, longest, &reason), -EINVAL);
    assert_int_equal(tenant_spec_set_name(&spec, longest + 1, &reason), 0);
    assert_string_equal(spec.name, longest + 1);
}

TEST(any_command_gives_a_valid_name)
{
    static const char *const cases[][2] = {
        {"/usr/bin/ib_write_bw", "ib_write_bw"},
        {"./größe", "größe"},
        {"a\nb\xff", "a?b?"},
        {"folder/", "unnamed"},
        /* The length limit falls inside the last UTF-8 character. */
        {"0123456789012345678901234567890123456789012345678901234567890_ö",
         "0123456789012345678901234567890123456789012345678901234567890_?"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct tenant_spec spec = {0};

        tenant_spec_name_after(&spec, cases[i][0]);
        assert_string_equal(spec.name, cases[i][1]);
        assert_survives_the_environment(&spec);
    }
}

TEST(no_field_is_trusted)
{
    struct tenant_spec endless;

    memset(&endless, 'x', sizeof(endless));
    assert_false(tenant_spec_is_valid(&endless));
    assert_false(tenant_spec_is_valid(&(struct tenant_spec){.weight = 1}));
    assert_false(tenant_spec_is_valid(&(struct tenant_spec){"a", .weight = LIMIT_WEIGHT + 1}));
    assert_false(tenant_spec_is_valid(&(struct tenant_spec){"a", .pinned_class = CLASS_COUNT}));
    assert_false(tenant_spec_is_valid(&(struct tenant_spec){"a", .limits.chunk_bytes = 1}));
    assert_false(
        tenant_spec_is_valid(&(struct tenant_spec){"a", .ceilings.max_rate_bps = UINT64_MAX}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_inner_run_inherits_nothing_from_an_outer_one),
        cmocka_unit_test(with_no_name_a_process_is_its_own_tenant),
        cmocka_unit_test(a_bad_variable_is_named),
        cmocka_unit_test(names_are_short_and_printable),
        cmocka_unit_test(any_command_gives_a_valid_name),
        cmocka_unit_test(no_field_is_trusted),
    };

    clearenv();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
