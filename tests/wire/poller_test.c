/* The doorbell poller, with words of the test's own in place of tenants' pages. */
#include "base/util.h"
#include "host/nic/engine/doorbell_poller.h"
#include "unit/unit.h"

#define CONTEXTS 1000

struct job {
    _Atomic uint64_t rung;
    _Atomic uint32_t stamp, watched;
    struct polled_doorbell doorbell;
    bool is_queued;
};

static struct doorbell_poller poller;
static struct job jobs[CONTEXTS];

static bool wake(struct job *job)
{
    bool was_queued = job->is_queued;

    job->is_queued = true;
    return !was_queued;
}

static void open_contexts(void)
{
    memset(&poller, 0, sizeof(poller));
    poller.wake = wake;
    for (struct job *job = jobs; job < jobs + CONTEXTS; job++) {
        *job = (struct job){.doorbell = {.rung = &job->rung, .job = job}};
        assert_true(doorbell_poller_add(&poller, &job->doorbell));
    }
}

static unsigned scans_to_find(struct job *job)
{
    unsigned scans = 0;

    for (job->rung = 1; !job->is_queued; doorbell_poller_scan(&poller))
        assert_true(++scans < CONTEXTS);
    job->rung = 0;
    job->is_queued = false;
    return scans;
}

static void watch(struct job *job, const void *account)
{
    job->watched = 1;
    doorbell_poller_watch(&poller, &(struct sq_watch){.stamp = &job->stamp,
                                                      .expected_stamp = 1,
                                                      .watched = &job->watched,
                                                      .job = job,
                                                      .doorbell = &job->doorbell,
                                                      .account = account});
}

TEST(fifty_active_contexts_among_a_thousand_are_found_in_one_scan)
{
    open_contexts();
    for (int i = 0; i < CONTEXTS; i += 20)
        scans_to_find(&jobs[i]);
    for (int i = 0; i < CONTEXTS; i += 20)
        assert_int_equal(scans_to_find(&jobs[i]), 1);
}

TEST(contexts_that_stop_ringing_stop_being_active)
{
    open_contexts();
    for (int i = 0; i < CONTEXTS; i++)
        scans_to_find(&jobs[i]);
    for (int i = 0; i < 2000000 && poller.active_count > 1; i++)
        scans_to_find(&jobs[7]);
    assert_int_equal(poller.active_count, 1);
    assert_int_equal(scans_to_find(&jobs[7]), 1);
}

TEST(a_context_that_loses_its_watch_is_found_in_one_scan)
{
    open_contexts();
    for (int i = 500; i == 500 || jobs[500].watched; i++)
        watch(&jobs[i], &jobs[i]);
    assert_int_equal(scans_to_find(&jobs[500]), 1);
}

TEST(an_account_with_many_queues_leaves_another_account_its_watch)
{
    open_contexts();
    watch(&jobs[0], "victim");
    for (int i = 1; i < CONTEXTS; i++)
        watch(&jobs[i], jobs);
    assert_true(jobs[0].watched);
}

/* The engine sleeps after a full scan that wakes no job, so a miss would last indefinitely. */
TEST(a_full_scan_misses_no_doorbell_while_contexts_come_and_go)
{
    open_contexts();
    for (int i = 0; i < CONTEXTS; i += 3) {
        scans_to_find(&jobs[i + i % 2 * (i + 1 < CONTEXTS)]);
        doorbell_poller_remove(&poller, &jobs[i].doorbell);
    }
    for (int i = 0; i < CONTEXTS; i++)
        jobs[i].rung = 1;
    while (doorbell_poller_scan_all(&poller))
        continue;
    for (int i = 0; i < CONTEXTS; i++)
        assert_int_equal(jobs[i].is_queued, i % 3 != 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fifty_active_contexts_among_a_thousand_are_found_in_one_scan),
        cmocka_unit_test(contexts_that_stop_ringing_stop_being_active),
        cmocka_unit_test(a_context_that_loses_its_watch_is_found_in_one_scan),
        cmocka_unit_test(an_account_with_many_queues_leaves_another_account_its_watch),
        cmocka_unit_test(a_full_scan_misses_no_doorbell_while_contexts_come_and_go),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
