/* Remote swap's scheduler on a simulated link, its tuner, and RemoteSwap's files. */
#include <errno.h>
#include <stdio.h>

#include "services/swap/cgroups/weights.h"
#include "services/swap/scheduler/scheduler.h"
#include "services/swap/scheduler/tuner.h"
#include "unit/unit.h"

#define PAGE_NS (16 * MICROSECOND) /* 2 Gb/s. */

static struct scheduler scheduler;
static struct application applications[2];
static struct scheduler_entry entries[64];
static uint32_t entry_count;
static uint64_t now_ns, longest_critical_ns;

static void begin(struct app_config first, struct app_config second)
{
    scheduler_init(&scheduler);
    for (size_t i = 0; i < 2; i++) {
        scheduler_add(&scheduler, &applications[i]);
        scheduler_configure(&scheduler, &applications[i], i ? &second : &first);
    }
    entry_count = now_ns = longest_critical_ns = 0;
}

static void add_entries(size_t application, enum swap_kind kind, uint32_t pages, uint32_t count)
{
    for (; count; count--) {
        entries[entry_count] =
            (struct scheduler_entry){.application = &applications[application], kind, pages, 1};
        scheduler_enqueue(&scheduler, &entries[entry_count++], now_ns);
    }
}

/* The link sends pieces in order, and each entry is queued again when it completes. */
static void run(uint64_t duration_ns)
{
    struct piece {
        struct scheduler_entry *entry;
        uint32_t pages;
        bool is_last;
        uint64_t posted_ns;
    } link[1024];
    uint64_t queued_ns[ARRAY_SIZE(entries)] = {0}, end_ns = now_ns + duration_ns;

    for (size_t head = 0, tail = 0; now_ns < end_ns || head < tail; head++) {
        struct piece piece = {.posted_ns = now_ns};

        while (now_ns < end_ns && (piece.entry = scheduler_next(&scheduler, false, &piece.pages))) {
            piece.is_last = piece.entry->issued == piece.entry->pages;
            link[tail++ % ARRAY_SIZE(link)] = piece;
        }
        assert_true(head < tail);
        piece = link[head % ARRAY_SIZE(link)];
        now_ns += piece.pages * PAGE_NS;
        scheduler_note_done(&scheduler, piece.pages, now_ns - piece.posted_ns, now_ns);
        if (!piece.is_last)
            continue;

        uint64_t *since_ns = &queued_ns[piece.entry - entries];
        if (piece.entry->application->config.is_critical && *since_ns > end_ns - duration_ns / 2)
            longest_critical_ns = max_u64(longest_critical_ns, now_ns - *since_ns);
        *since_ns = now_ns;
        piece.entry->issued = 0;
        scheduler_enqueue(&scheduler, piece.entry, now_ns);
    }
}

static void expect_percent(uint64_t part, uint64_t rest, unsigned percent)
{
    assert_in_range(100 * part / max_u64(part + rest, 1), percent - 1, percent + 1);
}

TEST(weights_divide_bytes_whatever_the_sizes_and_depths)
{
    begin((struct app_config){.weight = 3}, (struct app_config){.weight = 1});
    add_entries(0, KIND_DEMAND, 4, 16);
    add_entries(1, KIND_DEMAND, 16, 40);
    run(SECOND);
    expect_percent(applications[0].pages[KIND_DEMAND], applications[1].pages[KIND_DEMAND], 75);

    applications[0].pages[KIND_DEMAND] = applications[1].pages[KIND_DEMAND] = 0;
    scheduler_configure(&scheduler, &applications[1], &(struct app_config){.weight = 9});
    run(SECOND);
    expect_percent(applications[0].pages[KIND_DEMAND], applications[1].pages[KIND_DEMAND], 25);
}

TEST(stores_keep_a_share_and_prefetches_wait_for_demand)
{
    const uint64_t *pages = applications[0].pages;

    begin((struct app_config){.weight = 1}, (struct app_config){.weight = 1});
    add_entries(0, KIND_PREFETCH, 16, 4);
    add_entries(0, KIND_DEMAND, 8, 32);
    add_entries(0, KIND_STORE, 16, 4);
    run(SECOND);
    expect_percent(pages[KIND_STORE], pages[KIND_DEMAND], 25);
    assert_int_equal(pages[KIND_PREFETCH], 0);

    scheduler_promote(&entries[0]);
    run(SECOND / 10);
    assert_int_equal(pages[KIND_PREFETCH], 16);
}

TEST(a_critical_application_goes_first_but_cannot_take_all)
{
    begin((struct app_config){.is_critical = true, 1}, (struct app_config){.weight = 1000});
    add_entries(1, KIND_DEMAND, 16, 32);
    add_entries(0, KIND_DEMAND, 1, 1);
    run(SECOND);
    assert_in_range(longest_critical_ns, PAGE_NS, 6 * PAGE_NS);

    add_entries(0, KIND_DEMAND, 16, 16);
    applications[0].pages[KIND_DEMAND] = applications[1].pages[KIND_DEMAND] = 0;
    run(SECOND);
    expect_percent(applications[1].pages[KIND_DEMAND], applications[0].pages[KIND_DEMAND], 6);
}

static struct tuner tuner;

static void tune(struct switches switches, int32_t threshold, int32_t first_boundary)
{
    tuner = (struct tuner){.switches = switches};
    tuner_set(&tuner, &(struct tuning){.threshold = threshold, 10, {first_boundary, 10, 20, 30}});
}

static uint32_t threads_after(double latency_us, double megabytes_per_s, double backlog)
{
    tuner_check(&tuner, &(struct swap_load){latency_us, megabytes_per_s, backlog},
                now_ns += SECOND);
    return tuner.threads;
}

TEST(threads_come_on_demand_singly_or_at_once)
{
    tune((struct switches){0}, 500, 0);
    assert_int_equal(threads_after(499, 1e6, 0), 0);
    assert_int_equal(threads_after(500, 0, 0), 1);
    assert_int_equal(threads_after(450, 0, 0), 1);
    assert_int_equal(threads_after(10, 0, 2), 1);
    for (uint32_t i = 2; i <= 5; i++)
        assert_int_equal(threads_after(600, 0, 99), min_u64(i, 4));
    for (uint32_t i = 4; i--;)
        assert_int_equal(threads_after(0, 0, 0), i);

    tune((struct switches){.measures_bandwidth = true, .ramps_at_once = true}, 500, 0);
    assert_int_equal(threads_after(1e6, 499, 0), 0);
    assert_int_equal(threads_after(0, 500, 0), 1);
    assert_int_equal(threads_after(0, 500, 29), 3);
    assert_int_equal(threads_after(0, 500, 9), 1);

    tune((struct switches){0}, 0, 0);
    assert_int_equal(threads_after(0, 0, 0), 1);
    tune((struct switches){.is_off = true}, 0, 0);
    assert_int_equal(threads_after(1e6, 1e6, 99), 0);
}

TEST(an_automatic_threshold_and_boundaries_follow_the_peaks)
{
    tune((struct switches){0}, -10000, -1);
    assert_int_equal(threads_after(999, 0, 4), 0);
    assert_true(tuner.threshold == 10000 && tuner.boundaries[1] == 10);
    assert_int_equal(threads_after(2000, 0, 10), 1);
    assert_true(tuner.threshold == 1900 && tuner.boundaries[1] == 5 && tuner.boundaries[3] == 9);
    for (int i = 0; i < 10; i++)
        threads_after(0, 0, 0);
    assert_in_range(tuner.threshold, 1519, 1520);
    for (int i = 0; i < 100; i++)
        threads_after(0, 0, 0);
    assert_in_range(tuner.threshold, 950, 1000);
    threads_after(1e6, 0, 1000);
    assert_true(tuner.threshold == 9500 && tuner.boundaries[3] == 30);
}

static struct app_table app_table;
static struct tuning tuning;
static struct reason reason;

static int parse(const char *given)
{
    char text[1000];
    size_t size = snprintf(text, sizeof(text), "%s", given);

    return strcasestr(text, "Scheduler") ? tuning_parse(text, size, "f", &tuning, &reason)
                                         : app_table_parse(text, size, "f", &app_table, &reason);
}

TEST(the_files_read_as_people_save_them)
{
    assert_int_equal(
        parse("\xef\xbb\xbfprocinfo\r\n\r\nAppsNum at most 50\r\n2\r\nSome 2 words.\r\n"
              "MaxNameLength\r\n16\r\nPROCNAME\r\nshop, report # 3\r\nProcThreadsNum\r\n"
              "2\t3\r\nProcCoresAllocation\r\n0\r\n1 7 3 1023\r\nProcWeights\r\n9 9\r\n"
              "ProcLatencyCritical\r\n1 0\r\nProcWeights\r\n3 1"),
        0);
    assert_int_equal(app_table.count, 2);
    assert_string_equal(app_table.apps[1].name, "report");
    assert_true(app_table.apps[0].is_critical && !app_table.apps[1].is_critical);
    assert_int_equal(app_table.apps[0].weight, 3);
    assert_memory_equal(app_table.owners, ((uint8_t[]){1, 1, 0, 2, 0, 0, 0, 2}), 8);
    assert_int_equal(app_table.owners[1023], 2);

    assert_int_equal(parse("SchedulerInfo\nSchedulerCores\n8 9 10 11\nSchedulerThreshold\r-600\r"
                           "SchedulerAutoMaintainTime\n45\nSchedulerPolicyBoundary\n-1 12 28 56\n"
                           "SchedulerCheckDuration\n250\nSchedulerPollTimes\n16\n"),
                     0);
    assert_memory_equal(&tuning,
                        (&(struct tuning){{8, 9, 10, 11}, -600, 45, {-1, 12, 28, 56}, 250, 16}),
                        sizeof(tuning));
}

TEST(cgroups_are_read_as_the_system_shows_them)
{
    static const char *const expected[] = {
        "/system.slice/redis@1.service", "", "/a/b", "/c", "/d", "/sys/fs/cgroups"};

    assert_int_equal(parse("ProcInfo\nAppsNum\n6\nProcName\na b c d e f\nprocCGROUPS\r\n"
                           "/system.slice/redis@1.service - a//b/\r\n"
                           "/sys/fs/cgroup/c, 0::/d /sys/fs/cgroups"),
                     0);
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
        assert_string_equal(app_table.cgroups[i], expected[i]);
    assert_true(app_table_is_valid(&app_table));
    strcpy(app_table.cgroups[1], "/../../block");
    assert_false(app_table_is_valid(&app_table));
}

static unsigned bfq_weight(const char *path)
{
    return weights_for_bfq(&app_table, path, strlen(path));
}

TEST(bfq_weights_keep_the_ratios_across_levels)
{
    assert_int_equal(parse("ProcInfo\nAppsNum\n3\nProcName\na b c\nProcCgroups\n/s/a /s/b /sc\n"
                           "ProcWeights\n3 1 2"),
                     0);
    assert_true(bfq_weight("/s") == 400 && bfq_weight("/sc") == 200);
    assert_true(bfq_weight("/s/a") == 300 && bfq_weight("/s/b") == 100);

    app_table.apps[2].weight = 40;
    assert_true(bfq_weight("/s") == 100 && bfq_weight("/sc") == 1000 && bfq_weight("/s/a") == 300);
    app_table.apps[2].weight = SWAP_MAX_WEIGHT;
    assert_int_equal(bfq_weight("/s"), 1);

    /* The others have weight 5 with the shared application, so the critical one counts as 80. */
    app_table.apps[2].is_critical = true;
    assert_true(bfq_weight("/s") == 50 && bfq_weight("/sc") == 1000);
}

TEST(a_bad_file_is_refused_with_its_line)
{
    static const char *const cases[][2] = {
        {"", "f:1: the first word must be ProcInfo"},
        {"ProcInfo\nAppsNum", "f:2: AppsNum lacks"},
        {"ProcInfo\nAppsNum 2\nProcName\na b", "f:3: AppsNum lacks"},
        {"ProcInfo\nAppsNum\n51", "f:3: AppsNum takes whole numbers from 0 to 50"},
        {"ProcInfo\nProcName\na", "f:2: AppsNum must come before"},
        {"ProcInfo\nAppsNum\n1\n", "f:3: ProcName is missing"},
        {"ProcInfo\nAppsNum\n2\nProcName\na a", "f:5: two applications"},
        {"ProcInfo\nAppsNum\n1\nProcName\na b", "f:5: ProcName has too many"},
        {"ProcInfo\nAppsNum\n1\nProcWeights\n0", "f:5: ProcWeights takes"},
        {"ProcInfo\nAppsNum\n1\nProcWeight\n3", "f:5: '3' belongs to no keyword"},
        {"ProcInfo\nAppsNum\n2\nProcThreadsNum\n1 1\nProcCoresAllocation\n4\n4", "f:8: core 4"},
        {"ProcInfo\nAppsNum\n2\nProcCgroups\n/a a/", "f:5: two applications have the cgroup"},
        {"ProcInfo\nAppsNum\n1\nProcCgroups\n/a/../b", "f:5: a cgroup's path is of"},
        {"ProcInfo\nAppsNum\n1\nProcCgroup\n/sys/fs/cgroup/", "f:5: the root cgroup cannot"},
        {"SchedulerInfo\nSchedulerThreshold\n1.5", "f:3: SchedulerThreshold takes"},
        {"SchedulerInfo\nSchedulerPolicyBoundary\n0 5 5 9", "f:3: SchedulerPolicyBoundary takes"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(parse(cases[i][0]), -EINVAL);
        reason.text[strlen(cases[i][1])] = '\0';
        assert_string_equal(reason.text, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_divide_bytes_whatever_the_sizes_and_depths),
        cmocka_unit_test(stores_keep_a_share_and_prefetches_wait_for_demand),
        cmocka_unit_test(a_critical_application_goes_first_but_cannot_take_all),
        cmocka_unit_test(threads_come_on_demand_singly_or_at_once),
        cmocka_unit_test(an_automatic_threshold_and_boundaries_follow_the_peaks),
        cmocka_unit_test(the_files_read_as_people_save_them),
        cmocka_unit_test(cgroups_are_read_as_the_system_shows_them),
        cmocka_unit_test(bfq_weights_keep_the_ratios_across_levels),
        cmocka_unit_test(a_bad_file_is_refused_with_its_line),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
