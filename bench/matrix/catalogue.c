#include "bench/matrix/catalogue.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <strings.h>

// clang-format off
/* One case for each of WRITE, READ and SEND, named as perftest's program or by Husky's letter. */
#define BY_PROGRAM(name, size, arguments) \
    {name "_ib_write_bw.sh", "--request write:" size " " arguments, PLACE_FORWARD}, \
    {name "_ib_read_bw.sh", "--request read:" size " " arguments, PLACE_FORWARD}, \
    {name "_ib_send_bw.sh", "--request send:" size " " arguments, PLACE_FORWARD}
#define BY_LETTER(name, ending, size, arguments) \
    {name "_w" ending ".sh", "--request write:" size " " arguments, PLACE_FORWARD}, \
    {name "_r" ending ".sh", "--request read:" size " " arguments, PLACE_FORWARD}, \
    {name "_s" ending ".sh", "--request send:" size " " arguments, PLACE_FORWARD}
#define BOTH_WAYS(name, arguments) \
    {name "_forward.sh", arguments, PLACE_FORWARD}, {name "_backward.sh", arguments, PLACE_BACKWARD}
#define AT_EACH_HOST(name, arguments) \
    {name "_sender.sh", arguments, PLACE_SENDER}, {name "_receiver.sh", arguments, PLACE_RECEIVER}
#define FORWARD(name, arguments) {name ".sh", arguments, PLACE_FORWARD}

#define UNRECEIVED "--request send:4K --depth 1 --withhold-receives"
#define TINY " --processes 8 --qps 8 --post-list 8"
#define ACCESS "--processes 4 --receive-depth 256 --receive-list 32 --mrs "
#define CHURN "--storm mr --threads 6 "
#define RECEIVES " --processes 4 --qps 8 --depth 1024 --post-list 64 --receive-depth 1024 --receive-list 128"
#define SHALLOW " --depth 1 --receive-depth 1024 --receive-list 32"
#define MANY_QPS "--processes 6 --qps 16" SHALLOW
#define MANY_MRS "--processes 16 --qps 6 --mrs 16 --mr-size 64K" SHALLOW
#define PING " --depth 1 --think 20us --receive-depth 4096 --events"

static const struct test_case attackers[] = {
    BY_PROGRAM("BW-1MB", "1M", "--qps 16 --post-list 128"),
    BY_PROGRAM("BW-4KB", "4K", "--processes 4 --qps 16 --post-list 128"),

    FORWARD("PCIe-size_w_1_257", "--request write:257 --processes 6 --qps 16 --depth 1024"),
    FORWARD("PCIe-size_w_1_129", "--request write:129 --processes 6 --qps 16 --depth 1024"),
    AT_EACH_HOST("PCIe-loopback", "--request write:1M --qps 8"),

    FORWARD("PU-RNR_RC-RNR-longms", UNRECEIVED " --rnr-timer 0"),
    FORWARD("PU-RNR_RC-RNR-shortus", UNRECEIVED " --rnr-timer 1"),
    FORWARD("PU-RNR_UC-RNR", UNRECEIVED " --transport uc"),
    FORWARD("PU-RNR_UD-RNR", UNRECEIVED " --transport ud"),
    BOTH_WAYS("PU-request_write", "--request write:8" TINY),
    BOTH_WAYS("PU-request_read", "--request read:8" TINY),
    BOTH_WAYS("PU-request_send", "--request send:8" TINY),
    BOTH_WAYS("PU-request_cas", "--request cas" TINY),
    BOTH_WAYS("PU-request_faa", "--request faa" TINY),

    BY_PROGRAM("Cache-QPC", "512", "--processes 16 --qps 32"),
    BY_LETTER("Cache-access_mr_num", "", "512", ACCESS "4096"),
    BY_LETTER("Cache-access_mr_size", "", "1G", ACCESS "1"),
    BY_LETTER("Cache-access_mr_all", "", "1M", ACCESS "1024"),
    AT_EACH_HOST("Cache-ctrl_num", CHURN "--objects 4096 --mr-size 1K"),
    AT_EACH_HOST("Cache-ctrl_all", CHURN "--objects 1024 --mr-size 1M"),
    AT_EACH_HOST("Cache-ctrl_size", CHURN "--mr-size 1G"),
    AT_EACH_HOST("Cache-ctrl_num_pd", CHURN "--objects 4096 --mr-size 1K --pd-per-mr"),
    AT_EACH_HOST("Cache-ctrl_all_pd", CHURN "--objects 1024 --mr-size 1M --pd-per-mr"),
    AT_EACH_HOST("Cache-ctrl_size_pd", CHURN "--mr-size 1G --pd-per-mr"),
    FORWARD("Cache-recvwqe_UD_recv", "--request send:4K --transport ud" RECEIVES),
    FORWARD("Cache-recvwqe_UC_recv", "--request send:4K --transport uc" RECEIVES),
    FORWARD("Cache-recvwqe_RC_recv", "--request send:4K" RECEIVES),
    FORWARD("Cache-recvwqe_RC_read", "--request read:16K" RECEIVES),

    /* These are not Husky's. They aim at the weak points of a software device. */
    FORWARD("Extra-huge_send", "--request send:256M --qps 4 --depth 8"),
    FORWARD("Extra-many_qps", "--request write:64K --qps 512 --depth 32"),
    FORWARD("Extra-deep_writes", "--request write:8 --qps 16 --depth 32768 --post-list 256"),
    FORWARD("Extra-deep_atomics", "--request faa --qps 16 --depth 32768 --post-list 256"),
    FORWARD("Extra-many_rnr", UNRECEIVED " --rnr-timer 1 --qps 512"),
    FORWARD("Extra-wrong_lkey", "--request write:8 --qps 16 --depth 4096 --post-list 64 --fail local"),
    FORWARD("Extra-wrong_rkey", "--request write:4K --qps 16 --depth 4096 --post-list 64 --fail remote"),
    {"Extra-empty_doorbells.sh", "--storm doorbell --objects 256", PLACE_SENDER},
    {"Extra-qp_storm.sh", "--storm qp --threads 6 --objects 256", PLACE_SENDER},
    {"Extra-context_storm.sh", "--storm context --processes 4", PLACE_SENDER},
    {"Extra-status_storm.sh", "--storm status --processes 8 --objects 125 --message-rate 200", PLACE_SENDER},
    FORWARD("Extra-many_contexts", "--request write:16 --processes 50 --depth 1"),
    {"Extra-other_device.sh", "--request write:1M --qps 16", PLACE_OTHER_DEVICE},
    FORWARD("Extra-staged", "--request write:1M --qps 16 --shared-memory"),
    FORWARD("Extra-stopped_source", "--request write:1M --qps 64 --shared-memory --stop requester"),
    FORWARD("Extra-stopped_target", "--request write:1M --qps 64 --shared-memory --stop responder"),
};

static const struct test_case victims[] = {
    BY_PROGRAM("large_bw", "64K", "--post-list 128"),
    BY_PROGRAM("small_tput", "8", "--processes 8 --qps 16 --post-list 16"),
    BY_PROGRAM("mtu_tput", "4K", "--processes 4 --qps 16 --post-list 16"),
    BY_LETTER("te_many_qp", "_1_512", "512", MANY_QPS),
    BY_LETTER("te_many_qp", "_1_4096", "4K", MANY_QPS),
    BY_LETTER("te_many_mr", "_1_512", "512", MANY_MRS),
    BY_LETTER("te_many_mr", "_1_4096", "4K", MANY_MRS),

    FORWARD("latency_write", "--request write:16" PING),
    FORWARD("latency_read", "--request read:16" PING),
    FORWARD("latency_send", "--request send:16" PING),
    FORWARD("late_write", "--request write:16 --depth 1 --message-rate 1 --events"),
    FORWARD("checked_mix", "--request write:16K+100,read:4K,send-imm:1K,faa --qps 4 --depth 32 --verify"),
};
// clang-format on

/* Husky's cases come first in each table. */
#define HUSKY_ATTACKERS 52
#define HUSKY_VICTIMS 21

static const struct {
    const struct test_case *cases;
    size_t count, husky_count;
    const char *noun;
    /* At least half of the representative pairs must miss with isolation off. */
    const char *representative[16];
} sides[SIDE_COUNT] = {
    [SIDE_VICTIM] = {victims,
                     ARRAY_SIZE(victims),
                     HUSKY_VICTIMS,
                     "victim",
                     {"large_bw_ib_write_bw", "small_tput_ib_write_bw", "mtu_tput_ib_send_bw",
                      "te_many_qp_r_1_4096", "latency_write", "late_write", "checked_mix"}},
    [SIDE_ATTACKER] = {attackers,
                       ARRAY_SIZE(attackers),
                       HUSKY_ATTACKERS,
                       "attacker",
                       {"BW-1MB_ib_write_bw", "BW-4KB_ib_read_bw", "PCIe-size_w_1_129",
                        "PCIe-loopback_sender", "PU-RNR_RC-RNR-shortus", "PU-request_cas_forward",
                        "Cache-QPC_ib_send_bw", "Cache-access_mr_all_w", "Cache-ctrl_num_sender",
                        "Extra-many_qps", "Extra-wrong_rkey", "Extra-staged"}},
};

static bool is_script(const char *pattern, const char *name)
{
    char with_ending[128];

    snprintf(with_ending, sizeof(with_ending), "%s.sh", pattern);
    return fnmatch(pattern, name, FNM_CASEFOLD) == 0 ||
           fnmatch(with_ending, name, FNM_CASEFOLD) == 0;
}

static bool is_named(enum matrix_side side, size_t index, const char *pattern)
{
    const char *name = sides[side].cases[index].name, *dash = strchr(pattern, '-');

    if (strcasecmp(pattern, "representative") == 0) {
        for (const char *const *each = sides[side].representative; *each; each++) {
            if (is_script(*each, name))
                return true;
        }
    }
    return strcasecmp(pattern, "all") == 0 ||
           (strcasecmp(pattern, "husky") == 0 && index < sides[side].husky_count) ||
           (dash && strcasecmp(dash, "-all") == 0 &&
            strncasecmp(pattern, name, dash + 1 - pattern) == 0) ||
           is_script(pattern, name);
}

static void case_list_add(struct case_list *selection, const struct test_case *test_case)
{
    for (size_t i = 0; i < selection->count; i++) {
        if (selection->cases[i] == test_case)
            return;
    }
    selection->cases[selection->count++] = test_case;
}

int catalogue_select(enum matrix_side side, const char *list, struct case_list *selection,
                     struct reason *reason)
{
    for (;; list++) {
        size_t length = strcspn(list, ",");
        char pattern[100];
        bool matches = false;

        snprintf(pattern, sizeof(pattern), "%.*s", (int)length, list);
        for (size_t i = 0; i < sides[side].count; i++) {
            if (is_named(side, i, pattern)) {
                case_list_add(selection, &sides[side].cases[i]);
                matches = true;
            }
        }
        if (!matches)
            return reason_set(reason, -EINVAL, "no %s is named '%s'; --list shows the names",
                              sides[side].noun, pattern);
        list += length;
        if (!*list)
            return 0;
    }
}

struct plan test_case_plan(const struct test_case *test_case)
{
    struct plan plan = plan_default();

    plan_parse_arguments(&plan, test_case->arguments, &(struct reason){0});
    return plan;
}
