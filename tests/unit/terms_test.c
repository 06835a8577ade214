/* Parsing terms, enforcing markings on a path, and the rules that assign accounts. */
#include <errno.h>

#include "abi/qos.h"
#include "config/rulebook.h"
#include "params/marking.h"
#include "params/terms.h"
#include "unit.h"

static struct reason reason;

TEST(a_term_reads_back_as_it_is_written)
{
    static const struct {
        enum term term;
        const char *text;
    } cases[] = {
        {TERM_WEIGHT, "1000"},          {TERM_MIN_RATE, "2500Mbit"}, {TERM_MAX_RATE, "none"},
        {TERM_MAX_RATE, "1001bit"},     {TERM_CLASS, "latency"},     {TERM_MAX_REGISTERED, "1536M"},
        {TERM_ALLOW_DSCP, "0,8-15,63"}, {TERM_ALLOW_DSCP, "any"},    {TERM_FORCE_DSCP, "0"},
        {TERM_FORCE_SL, "15"},          {TERM_REQUIRE_GATE, "yes"},  {TERM_REQUIRE_GATE, "no"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct terms terms = {0};

        assert_int_equal(terms_parse(&terms, cases[i].term, cases[i].text, &reason), 0);
        assert_string_equal(term_format(cases[i].term, terms.values[cases[i].term]).text,
                            cases[i].text);
        assert_true(terms_are_valid(&terms, TERM_COUNT));
    }
}

TEST(a_bad_term_changes_nothing)
{
    static const struct {
        enum term term;
        const char *text;
    } cases[] = {
        {TERM_WEIGHT, "none"},    {TERM_WEIGHT, "1001"},    {TERM_MAX_RATE, "fast"},
        {TERM_MAX_QP, "0"},       {TERM_MAX_QP, "-1"},      {TERM_CLASS, "idle"},
        {TERM_ALLOW_DSCP, "64"},  {TERM_ALLOW_DSCP, "9-8"}, {TERM_ALLOW_DSCP, "none"},
        {TERM_FORCE_DSCP, "1,2"}, {TERM_FORCE_SL, "16"},    {TERM_ALLOW_SL, ""},
        {TERM_REQUIRE_GATE, "2"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct terms terms = {0};

        assert_int_equal(terms_parse(&terms, cases[i].term, cases[i].text, &reason), -EINVAL);
        assert_int_equal(terms.given, 0);
    }
}

TEST(a_path_is_refused_unless_it_is_allowed_or_forced)
{
    struct ibv_ah_attr path = {
        .is_global = true, .grh.traffic_class = 26 << DSCP_SHIFT | 2, .sl = 5};
    struct terms terms = {0};

    terms_parse(&terms, TERM_ALLOW_DSCP, "0,8-15", &reason);
    assert_int_equal(marking_apply(&terms, &path, &reason), -EPERM);
    assert_non_null(strstr(reason.text, "allow-dscp is 0,8-15"));
    terms_parse(&terms, TERM_FORCE_DSCP, "10", &reason);
    terms_parse(&terms, TERM_ALLOW_SL, "0", &reason);
    assert_int_equal(marking_apply(&terms, &path, &reason), -EPERM);
    terms_parse(&terms, TERM_FORCE_SL, "3", &reason);
    assert_int_equal(marking_apply(&terms, &path, &reason), 0);
    assert_int_equal(path.grh.traffic_class, 10 << DSCP_SHIFT | 2);
    assert_int_equal(path.sl, 3);
}

static void add_section(struct rulebook *rulebook, const char *name, const char *key,
                        const char *value)
{
    assert_int_equal(rulebook_add_section(rulebook, name, 1, &reason), 0);
    assert_int_equal(rulebook_set(rulebook, key, value, &reason), 0);
}

static void expect_account(const struct rulebook *rulebook, uid_t uid, gid_t gid,
                           const char *cgroups, const char *expected)
{
    char name[LIMIT_NAME_SIZE] = "own";

    rulebook_assign(rulebook, &(struct identity){uid, (gid_t[]){100, gid}, 2, cgroups, uid}, name);
    assert_string_equal(name, expected);
}

TEST(the_first_rule_that_fits_names_the_account)
{
    struct rulebook rulebook = {0};

    add_section(&rulebook, "job-*", "cgroup", "/system.slice/slurmstepd.scope/job_*");
    add_section(&rulebook, "pod-*", "cgroup", "/kubepods.slice/*/kubepods-*-pod*.slice");
    add_section(&rulebook, "physics", "uid", "2000-2999, 17");
    assert_int_equal(rulebook_set(&rulebook, "gid", "50", &reason), 0);
    add_section(&rulebook, "staff", "gid", "50");

    expect_account(&rulebook, 2000, 50,
                   "0::/system.slice/slurmstepd.scope/job_42/step_0/user/task_0\n", "job-42");
    expect_account(&rulebook, 0, 0,
                   "3:cpu:/\n0::/kubepods.slice/kubepods-burstable.slice/"
                   "kubepods-burstable-pod1f_2e.slice/cri-9.scope\n",
                   "pod-1f_2e");
    expect_account(&rulebook, 1, 1, "0::/system.slice/slurmstepd.scope/job_\033[2J *\n",
                   "job-__2J__");
    expect_account(&rulebook, 1, 1, "0::/user.slice/mine/system.slice/slurmstepd.scope/job_42\n",
                   "own");
    expect_account(&rulebook, 2999, 50, "0::/\n", "physics");
    expect_account(&rulebook, 3000, 50, "0::/\n", "staff");
    expect_account(&rulebook, 17, 51, "0::/\n", "own");
    rulebook_free(&rulebook);
}

TEST(an_accounts_own_section_beats_every_pattern)
{
    struct rulebook rulebook = {0};

    add_section(&rulebook, "job-7", "weight", "7");
    add_section(&rulebook, "*", "max-qp", "64");
    add_section(&rulebook, "job-*", "weight", "2");
    assert_int_equal(rulebook_terms(&rulebook, "job-7").values[TERM_WEIGHT], 7);
    assert_int_equal(rulebook_terms(&rulebook, "job-7").values[TERM_MAX_QP], 64);
    assert_int_equal(rulebook_terms(&rulebook, "job-8").values[TERM_WEIGHT], 2);
    assert_int_equal(rulebook_terms(&rulebook, "jo").values[TERM_WEIGHT], 0);
    rulebook_free(&rulebook);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_term_reads_back_as_it_is_written),
        cmocka_unit_test(a_bad_term_changes_nothing),
        cmocka_unit_test(a_path_is_refused_unless_it_is_allowed_or_forced),
        cmocka_unit_test(the_first_rule_that_fits_names_the_account),
        cmocka_unit_test(an_accounts_own_section_beats_every_pattern),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
