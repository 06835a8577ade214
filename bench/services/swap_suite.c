/*
 * The cases of `fairverbs bench swap`. They run fio's NBD engine against our export, and against
 * nbdkit's own plugins as baselines. Nothing is really swapped.
 */
#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench/harness/process_usage.h"
#include "bench/harness/rows.h"
#include "bench/harness/suite.h"
#include "bench/services/suites.h"
#include "services/swap/store/page_cipher.h"
#include "tools/swap/tools.h"

#define SIZE "64M"
#define EXPORT_NAME "the export"
#define PORT "9400" /* An rdma_cm port of the testbed's daemon, so no other program has it. */
#define RANDOM_READS "--rw=randread --bs=4k"
#define SLOW_PORT .link_rate_bps = 2000000000
#define LARGE_EXPORT_BYTES (48 * GIB)
#define MAX_JOBS 2
#define TIMED_PAGES 100000

/* The processes of one case. The first child is the memory server. */
struct swap_bench {
    struct trial *trial;
    struct child children[4];
    size_t count;
    char folder[PATH_MAX], socket[PATH_MAX];
};

struct fio_job {
    const char *name, *flags; /* The export's name, and more options for fio. */
    unsigned depth;
    double per_s, p99_ns; /* The results. */
};

static bool is_ready(void *child)
{
    return strstr(child_read_output(child).text, "ready\n");
}

static bool exists(void *path)
{
    return access(path, F_OK) == 0;
}

static struct child *last_of(struct swap_bench *bench)
{
    return &bench->children[bench->count - 1];
}

static int start(struct swap_bench *bench, const char *name, const struct command_line *command)
{
    return child_start(&bench->children[bench->count++], name, command);
}

static void stop_all_but_first(struct swap_bench *bench, size_t count)
{
    while (bench->count > count) {
        /* A killed export would leave its state for a successor. */
        if (strcmp(last_of(bench)->name, EXPORT_NAME) == 0 && !child_has_ended(last_of(bench))) {
            child_signal(last_of(bench), SIGTERM);
            child_finish(last_of(bench));
        }
        child_stop(&bench->children[--bench->count]);
    }
    unlink(bench->socket);
    unlink(control_address(bench->socket).sun_path);
}

/*
 * Starts `fairverbs swap WORDS`: an export with these flags, or with NULL flags the memory server.
 */
static int start_swap_command(struct swap_bench *bench, const char *words, const char *flags)
{
    struct command_line command = {0};
    bool is_export = flags;

    /* The site secret is created in the testbed's folder, and is removed with it. */
    command_set_variable(&command, "XDG_CONFIG_HOME", bench->folder);
    command_add_word(&command, bench->trial->testbed.fairverbs);
    command_add(&command, "run --");
    command_add_word(&command, bench->trial->testbed.fairverbs);
    command_add(&command, "swap %s %s", words, is_export ? flags : "");
    if (is_export) {
        command_add(&command, "--not-for-swap --server 127.0.0.1:" PORT " --socket");
        command_add_word(&command, bench->socket);
    }

    int error = start(bench, is_export ? EXPORT_NAME : "the memory server", &command);
    return error ? error : child_await(last_of(bench), is_ready, last_of(bench), "get ready");
}

static int start_nbdkit(struct swap_bench *bench, const char *where, const char *plugin)
{
    struct command_line command = {0};
    char started[PATH_MAX + 8];

    snprintf(started, sizeof(started), "%s.pid", bench->socket);
    command_add(&command, "nbdkit --foreground --pidfile");
    command_add_word(&command, started);
    command_add(&command, "%s", where ? where : "--unix");
    if (!where)
        command_add_word(&command, bench->socket);
    command_add(&command, "%s", plugin);

    int error = start(bench, "nbdkit", &command);
    if (!error)
        error = child_await(last_of(bench), exists, started, "listen");
    unlink(started);
    return error;
}

static void read_fio_results(json_t *report, struct fio_job *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        json_t *read = json_object_get(json_array_get(json_object_get(report, "jobs"), i), "read");

        jobs[i].per_s = number_at(read, "iops");
        jobs[i].p99_ns =
            number_at(json_object_get(json_object_get(read, "clat_ns"), "percentile"), "99.000000");
    }
}

static int run_fio(struct swap_bench *bench, const char *flags, struct fio_job *jobs, size_t count)
{
    struct command_line command = {0};
    struct child fio = {0};
    char word[PATH_MAX + 200];

    command_add(&command, "fio --ioengine=nbd --size=" SIZE " --output-format=json %s", flags);
    for (size_t i = 0; i < count; i++) {
        command_add(&command, "--name=%zu --iodepth=%u %s", i, jobs[i].depth, jobs[i].flags);
        snprintf(word, sizeof(word), "--uri=nbd+unix:///%s?socket=%s", jobs[i].name, bench->socket);
        command_add_word(&command, word);
    }
    snprintf(word, sizeof(word), "--output=%s.json", bench->socket);
    command_add_word(&command, word);

    int error = child_start(&fio, "fio", &command);
    const char *path = strchr(word, '=') + 1;
    json_t *report = error || (error = child_finish(&fio)) ? NULL : json_load_file(path, 0, NULL);

    if (!error && !report)
        error = child_fail(&fio, "wrote no report");
    read_fio_results(report, jobs, count);
    json_decref(report);
    unlink(path);
    child_stop(&fio);
    return error;
}

/* Writes the whole range first, because reading an unwritten page would not reach the server. */
static int measure(struct swap_bench *bench, struct fio_job *jobs, size_t count)
{
    struct fio_job fills[MAX_JOBS];

    for (size_t i = 0; i < count; i++)
        fills[i] = (struct fio_job){jobs[i].name, "--rw=write --bs=1M", .depth = 2};

    int error = run_fio(bench, "", fills, count);
    return error ? error : run_fio(bench, "--time_based --ramp_time=1 --runtime=2", jobs, count);
}

/* Measures the NBD server that has just been started, with the result `error`, and stops it. */
static int measure_iops(struct swap_bench *bench, int error, unsigned depth, enum quantity quantity)
{
    struct fio_job job = {"", RANDOM_READS, .depth = depth};

    if (!error)
        error = measure(bench, &job, 1);
    bench->trial->results[quantity] = job.per_s;
    stop_all_but_first(bench, 1);
    return error;
}

static int start_forwarding(struct swap_bench *bench)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    char words[100];

    /* If no port is free, nbdkit reports the error. */
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
    close(fd);
    snprintf(words, sizeof(words), "--ipaddr 127.0.0.1 --port %u", ntohs(address.sin_port));

    int error = start_nbdkit(bench, words, "memory " SIZE);
    snprintf(words, sizeof(words), "nbd hostname=127.0.0.1 port=%u", ntohs(address.sin_port));
    return error ? error : start_nbdkit(bench, NULL, words);
}

static int compare_reads(struct swap_bench *bench, unsigned depth)
{
    int error = measure_iops(bench, start_swap_command(bench, "export", "--size " SIZE), depth,
                             QUANTITY_MESSAGE_RATE);

    if (!error)
        error = measure_iops(bench, start_nbdkit(bench, NULL, "memory " SIZE), depth,
                             QUANTITY_LOCAL_MESSAGE_RATE);
    return error ? error
                 : measure_iops(bench, start_forwarding(bench), depth, QUANTITY_TCP_MESSAGE_RATE);
}

/* Decrypts pages as an export does, with nothing else in the loop. */
static int time_cipher(double *bandwidth_bps)
{
    static uint8_t plaintext[SWAP_PAGE_BYTES], ciphertext[SWAP_PAGE_BYTES];
    struct reason reason = {"a page did not decrypt"};
    struct page_key key = {0};
    struct page_ciphers *ciphers = page_ciphers_create(&key, 1, &reason);
    struct page_seal seal;
    bool is_right = ciphers && page_encrypt(ciphers->each, plaintext, ciphertext, &seal);
    uint64_t start_ns = clock_now_ns();

    for (int i = 0; is_right && i < TIMED_PAGES; i++)
        is_right = page_decrypt(ciphers->each, ciphertext, plaintext, &seal);
    *bandwidth_bps =
        8.0 * SWAP_PAGE_BYTES * TIMED_PAGES * SECOND / (double)(clock_now_ns() - start_ns);
    page_ciphers_destroy(ciphers);
    if (!is_right)
        log_line("%s", reason.text);
    return is_right ? 0 : -EIO;
}

/*
 * At depth 1, the reads' bandwidth over the cipher's is the fraction of a read's time that goes to
 * decryption.
 */
static int shallow_reads(struct swap_bench *bench)
{
    double *results = bench->trial->results;
    int error = compare_reads(bench, 1);

    results[QUANTITY_BANDWIDTH] = results[QUANTITY_MESSAGE_RATE] * 8 * SWAP_PAGE_BYTES;
    return error ? error : time_cipher(&results[QUANTITY_CIPHER_BANDWIDTH]);
}

static int deep_reads(struct swap_bench *bench)
{
    return compare_reads(bench, 32);
}

static int weights(struct swap_bench *bench)
{
    struct fio_job jobs[] = {{"heavy", "--rw=randread --bs=64k", .depth = 16},
                             {"light", "--rw=randread --bs=64k", .depth = 16}};
    int error = start_swap_command(bench, "export",
                                   "--export heavy=" SIZE ",weight=3 --export light=" SIZE);
    double *results = bench->trial->results;

    if (!error)
        error = measure(bench, jobs, 2);
    results[QUANTITY_BANDWIDTH] = jobs[0].per_s * 8 * 64 * KIB;
    results[QUANTITY_RIVAL_BANDWIDTH] = jobs[1].per_s * 8 * 64 * KIB;
    results[QUANTITY_TOTAL_BANDWIDTH] =
        results[QUANTITY_BANDWIDTH] + results[QUANTITY_RIVAL_BANDWIDTH];
    return error;
}

static int critical(struct swap_bench *bench)
{
    struct fio_job jobs[] = {{"shop", RANDOM_READS, .depth = 1},
                             {"stream", "--rw=read --bs=128k", .depth = 16}};
    int error = start_swap_command(bench, "export",
                                   "--export shop=" SIZE ",latency-critical --export stream=" SIZE);
    double *results = bench->trial->results;

    if (!error)
        error = measure(bench, jobs, 1);
    results[QUANTITY_P99_ALONE] = jobs[0].p99_ns;
    if (!error)
        error = measure(bench, jobs, 2);
    results[QUANTITY_P99] = jobs[0].p99_ns;
    results[QUANTITY_TOTAL_BANDWIDTH] = 8.0 * KIB * (4 * jobs[0].per_s + 128 * jobs[1].per_s);
    return error;
}

static int scheduler_cost(struct swap_bench *bench)
{
    int error = measure_iops(bench, start_swap_command(bench, "export", "--size " SIZE), 1,
                             QUANTITY_MESSAGE_RATE);

    return error
               ? error
               : measure_iops(
                     bench, start_swap_command(bench, "export", "--size " SIZE " --scheduler off"),
                     1, QUANTITY_MESSAGE_RATE_OFF);
}

/* Adds nbdkit's memory to the supervisor's. The state is resident in the supervisor, which
 * populated it, and the pages that both have touched count twice. */
static int read_export_memory(struct swap_bench *bench, struct process_usage *usage)
{
    json_t *status = control_send(bench->socket, &(struct control_request){0}, &(struct reason){0});
    pid_t nbdkit = (pid_t)json_integer_value(json_object_get(status, "pid"));
    struct process_usage supervisor;
    int error = process_usage_read(nbdkit, usage);

    json_decref(status);
    if (!error && !(error = process_usage_read(last_of(bench)->pid, &supervisor)))
        usage->resident_bytes += supervisor.resident_bytes;
    return error;
}

/* A small export shows the fixed cost, and a large export what grows with the size. */
static int memory(struct swap_bench *bench)
{
    const uint64_t sizes[] = {64 * MIB, LARGE_EXPORT_BYTES};
    struct process_usage usages[2] = {0};
    int error = 0;

    for (size_t i = 0; !error && i < 2; i++) {
        char flags[40];

        snprintf(flags, sizeof(flags), "--size %" PRIu64, sizes[i]);
        if (!(error = start_swap_command(bench, "export", flags)) &&
            !(error = measure(bench, &(struct fio_job){"", RANDOM_READS, .depth = 32}, 1)))
            error = read_export_memory(bench, &usages[i]);
        stop_all_but_first(bench, 1);
    }
    bench->trial->results[QUANTITY_FIXED_MEMORY] = (double)usages[0].resident_bytes;
    bench->trial->results[QUANTITY_GROWN_MEMORY] =
        (double)usages[1].resident_bytes - (double)usages[0].resident_bytes;
    bench->trial->results[QUANTITY_SERVER_MEMORY] = (double)usages[1].resident_bytes;
    bench->trial->results[QUANTITY_EXPORT_SIZE] = (double)LARGE_EXPORT_BYTES;
    return error;
}

struct swap_case {
    int (*run)(struct swap_bench *bench);
};

static int with_server(struct trial *trial)
{
    const struct swap_case *swap_case = trial->scenario->detail;
    struct swap_bench bench = {.trial = trial};
    int error;

    if (!realpath(getenv("FAIRVERBS_DIR"), bench.folder))
        return child_fail(&trial->testbed.daemon, "has lost its folder");
    snprintf(bench.socket, sizeof(bench.socket), "%s/nbd", getenv("FAIRVERBS_DIR"));
    if (!(error = command_require("nbdkit", "nbdkit")) &&
        !(error = command_require("fio", "fio")) &&
        !(error = start_swap_command(&bench, "serve --listen :" PORT " --size 48G", NULL)))
        error = swap_case->run(&bench);
    stop_all_but_first(&bench, 0);
    return error;
}

// clang-format off
#define SWAP_CASE(function) with_server, .detail = &(const struct swap_case){function}
#define READS_ROWS \
    {"reads", QUANTITY_MESSAGE_RATE, QUANTITY_LOCAL_MESSAGE_RATE, {.at_least = 0.6}}, \
    {"reads", QUANTITY_MESSAGE_RATE, QUANTITY_TCP_MESSAGE_RATE, {.at_least = 1}}
// clang-format on

static const struct bench_case cases[] = {
    {
        "depth-1",
        "4 KiB random reads, against nbdkit's memory plugin, and nbdkit forwarding to it over TCP",
        {SWAP_CASE(shallow_reads)},
        {READS_ROWS,
         {"decrypted", QUANTITY_BANDWIDTH, QUANTITY_CIPHER_BANDWIDTH, {.at_most = 0.15}}},
    },
    {"depth-32", "the same, 32 at a time", {SWAP_CASE(deep_reads)}, {READS_ROWS}},
    {
        "weights",
        "two applications of weights 3 and 1 that read 64 KiB, on a 2 Gb/s port",
        {SWAP_CASE(weights), .port = {SLOW_PORT}},
        {{SHARE_TO_RIVAL("weight 3"), {2.7, 3.3}}, {TOTAL_TO_LINK, {NO_TARGET}}},
    },
    {
        "latency-critical",
        "its 4 KiB reads beside a stream on that port, against alone",
        {SWAP_CASE(critical), .port = {SLOW_PORT}},
        {{P99_TO_ALONE, {.at_most = 3}}, {TOTAL_TO_LINK, {NO_TARGET}}},
    },
    {
        "scheduler-cost",
        "reads below the threshold, against with the scheduler off",
        {SWAP_CASE(scheduler_cost)},
        {{"reads", QUANTITY_MESSAGE_RATE, QUANTITY_MESSAGE_RATE_OFF, {.at_least = 0.97}}},
    },
    {
        "memory",
        "the memory of a small export, how much more one of 48 GiB has, and its total",
        {SWAP_CASE(memory)},
        {{"fixed", QUANTITY_FIXED_MEMORY, QUANTITY_NONE, {NO_TARGET}},
         {"more", QUANTITY_GROWN_MEMORY, QUANTITY_EXPORT_SIZE, {NO_TARGET}},
         {"in all", QUANTITY_SERVER_MEMORY, QUANTITY_EXPORT_SIZE, {.at_most = 0.01}}},
    },
};

const struct suite swap_suite = {.cases = cases, .count = ARRAY_SIZE(cases)};
