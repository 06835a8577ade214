/*
 * A libFuzzer target for the configuration, the state file, Husky's configuration and the matrix's
 * journal. An input is edits to a good file. A refusal must give a cause, and whatever the daemon
 * would store must open again as it was.
 */
#include <sys/stat.h>
#include <unistd.h>

#include "bench/matrix/husky_file.h"
#include "bench/matrix/journal.h"
#include "config/file.h"
#include "fuzz_input.h"
#include "host/policy/state_file.h"
#include "params/qos.h"
#include "params/terms.h"
#include "services/require.h"

static const char configuration[] =
    "[daemon]\nisolation = auto\nlink-rate = 100Gbit\naddress = [::1]:4791\n"
    "peers = 127.0.0.0/8, ::1\nmetrics = 127.0.0.1:9000\netcd = http://127.0.0.1:1,https://[::1]\n"
    "etcd-prefix = /a/\nchunk-size = 16K\nbytes-per-wait = none\nnic-qp-message-rate = "
    "5000\nengine-cpu = 0\n"
    "for-swap = no\nidle-exit = 10\n"
    "[device fv0]\nmax-qp = 8\nmtu = 1024\nvendor-id = 0x2c9\ntrust = dscp\ndscp2prio = set,26,5\n"
    "prio_tc = 0,1,2,3,4,5,6,7\ntsa = ets,ets,vendor,vendor,vendor,vendor,strict,vendor\n"
    "tcbw = 50,50,0,0,0,0,0,0\nratelimit = 0,0,0,0,4,0,0,0.5\n"
    "[account job-*]\ncgroup = /a.slice/*/job_*\nmax-registered = 64G\nallow-dscp = 0,8-15\n"
    "[account ann]\nuid = root, 900-910\ngid = 0\nmin-rate = 20Gbit\nclass = bulk\nforce-sl = 3\n";

static const char state[] =
    "{\"version\": 1, \"orders\": [{\"account\": \"ann\", \"imposed\": [[\"weight\", \"3\"], "
    "[\"min-rate\", \"1Gbit\"], [\"max-registered\", \"64G\"], [\"allow-dscp\", \"0,8-15\"]]},"
    "{\"account\": \"ann\", \"tenant\": \"b\", \"run\": 0, \"uid\": 9, \"chosen\": [[\"class\", "
    "\"bulk\"]]},"
    "{\"device\": \"fv0\", \"qos\": [[\"trust\", \"dscp\"], [\"ratelimit\", "
    "\"0,0,0,0,4,0,0,0.5\"], "
    "[\"dscp2prio\", \"set,26,5\"]]}]}";

static const char husky[] =
    "{\"VictimUserName\": \"a\", \"VictimMgmtIpList\": [\"a\", \"b\"], \"VictimDataIpList\": "
    "[\"c\", \"d\"],"
    "\"AttackerUserName\": \"a\", \"AttackerMgmtIpList\": [\"a\", \"b\"], \"AttackerDataIpList\": "
    "[\"c\", \"d\"],"
    "\"VictimDevice\": \"fv0\", \"VictimGid\": \"3\", \"AttackerTos\": 0, \"AttackerPort\": 9,"
    "\"MonitorKey\": \"k\", \"Alpha\": 0.8, \"Verbose\": false, \"Directory\": \"d\"}";

static const char journal_text[] =
    "{\"version\":1}\n{\"v alone \":{\"rate_bps\":[5.0,1e300],\"median_ns\":[null]}}\n{\"v sat";

static char folder[] = "/tmp/fairverbs-fuzz.XXXXXX", path[PATH_MAX];
static struct reason reason;

static void clean_up(void)
{
    char inner[PATH_MAX];

    snprintf(inner, sizeof(inner), "%s/fairverbs", folder);
    unlink(path);
    rmdir(inner);
    rmdir(folder);
}

static void write_file(const char *text, size_t size)
{
    FILE *file = fopen(path, "we");

    REQUIRE(file && fwrite(text, 1, size, file) == size && !fclose(file));
}

/* Each edit replaces a piece with the input's own bytes, or with repeats of another piece. */
static void write_edited(struct input *input, const char *good)
{
    static char text[16 * KIB];
    size_t size = stpcpy(text, good) - text;

    while (input->size && size < sizeof(text) / 2) {
        char piece[KIB];
        uint32_t code = take(input, 1);
        size_t at = take(input, 2) % (size + 1), cut = min_u64(take(input, 1) % 32, size - at);
        size_t from = code & 128 ? take(input, 2) % (size + 1) : size;
        size_t period = min_u64(code % 64, size - from),
               count = period ? period * (code & 64 ? 16 : 1) : code % 16;

        for (size_t i = 0; i < count; i++)
            piece[i] = (char)(period ? (uint8_t)text[from + i % period] : take(input, 1));
        memmove(text + at + count, text + at + cut, size - at - cut);
        memcpy(text + at, piece, count);
        size += count - cut;
    }
    write_file(text, size);
}

static int read_configuration(void)
{
    static struct settings settings;
    struct identity process = {905, &(gid_t){0}, 1, "0::/a.slice/b/job_7/step\n", 905};
    char name[LIMIT_NAME_SIZE];
    int error = config_file_read(path, &settings, &reason);

    if (!error)
        error = config_file_check_minimums(&settings, 100 * UINT64_C(1000000000), &reason);
    if (!error && rulebook_assign(&settings.rulebook, &process, name)) {
        struct terms terms = rulebook_terms(&settings.rulebook, name);

        REQUIRE(terms_are_valid(&terms, TERM_COUNT));
    }
    rulebook_free(&settings.rulebook);
    return error;
}

static void require_to_open_again(const struct list *overrides)
{
    char *stored = state_file_encode(overrides);
    struct list again;

    list_init(&again);
    write_file(stored, strlen(stored));
    REQUIRE(state_file_read(path, &again, &reason) == 0);
    list_for_each (override, overrides, struct override, link) {
        const struct override *read = overrides_find(&again, &override->subject);
        struct qos before = qos_default(), after = before;

        qos_apply(&before, &override->qos);
        qos_apply(&after, &read->qos);
        if (*override->subject.device)
            REQUIRE(memcmp(before.max_rates_bps, after.max_rates_bps,
                           sizeof(after.max_rates_bps)) == 0);
        else
            REQUIRE(memcmp(&read->by_operator, &override->by_operator, sizeof(read->by_operator)) ==
                    0);
    }
    overrides_free(&again);
    free(stored);
}

static int read_state(void)
{
    struct list overrides;

    list_init(&overrides);

    int error = state_file_read(path, &overrides, &reason);
    if (!error)
        require_to_open_again(&overrides);
    overrides_free(&overrides);
    return error;
}

static int read_husky(void)
{
    struct deployment deployment = deployment_default();

    return husky_file_read(path, &(struct husky_file){0}, &deployment, &reason);
}

static int read_journal(void)
{
    struct journal journal = {0};
    struct measurement measurement;
    struct journal_key name = {PHASE_ALONE, "v", "", false};

    journal_attach(&journal, "", false);
    journal_get(&journal, name, &measurement);
    measurement_median(&measurement, SERIES_BITS);
    journal_put(&journal, name, &measurement);
    journal_close(&journal, false);
    journal_attach(&journal, "", false);
    REQUIRE(journal_get(&journal, name, &measurement));
    journal_close(&journal, true);
    return 0;
}

/* Any client may send values that no text would parse to. */
static void store_raw_overrides(struct input *input)
{
    struct override account = {.subject.account = "ann"}, device = {.subject.device = "fv0"};
    struct list overrides;

    list_init(&overrides);
    terms_set(&account.by_operator, take(input, 1) % TERM_COUNT,
              (uint64_t)take(input, 4) << take(input, 1) % 33 | take(input, 1));
    device.qos = (struct qos_edit){take(input, 1), .values = qos_default()};
    mutate(input, &device.qos, sizeof(device.qos));
    if (terms_are_valid(&account.by_operator, TERM_COUNT))
        overrides_swap(&overrides, &account);
    if (qos_edit_is_valid(&device.qos))
        overrides_swap(&overrides, &device);
    require_to_open_again(&overrides);
    overrides_free(&overrides);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const struct {
        const char *good;
        int (*read)(void);
    } formats[] = {{configuration, read_configuration},
                   {state, read_state},
                   {husky, read_husky},
                   {journal_text, read_journal}};
    struct input input = {bytes, size};
    uint32_t which = take(&input, 1) % (ARRAY_SIZE(formats) + 1);
    bool is_edited = input.size;

    /* A journal chooses its own path, so the other files go there too. */
    if (!*path) {
        struct journal journal = {0};

        REQUIRE(mkdtemp(folder) && !setenv("XDG_STATE_HOME", folder, true) && !atexit(clean_up));
        journal_attach(&journal, "", true);
        memcpy(path, journal.path, sizeof(path));
        journal_close(&journal, true);
    }
    if (which == ARRAY_SIZE(formats)) {
        store_raw_overrides(&input);
        return 0;
    }
    *reason.text = '\0';
    write_edited(&input, formats[which].good);
    REQUIRE(formats[which].read() == 0 || (is_edited && *reason.text));
    return 0;
}
