/*
 * As in eRPC's paper, keys have 16 bytes and values have 64. Each writer has keys of its own, so
 * it knows which version each PUT must get. A store that lost a PUT would repeat a version.
 */
#include "load.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "client.h"
#include "transport.h"

#define KEYS_PER_WRITER 256
#define VALUE_BYTES 64
#define WARM_UP_NS 200000000
/* The latencies are counted in steps of 100 ns. The last step also counts all longer times. */
#define STEP_NS 100
#define STEPS 1000000

struct writer {
    char key[17];
    unsigned turn;
    uint64_t versions[KEYS_PER_WRITER], sent_ns;
};

static struct writer all_writers[MAX_WRITERS];
static uint32_t latencies[STEPS];
static uint64_t start_ns, end_ns, puts_done, puts_in_doubt, longest_ns;
static unsigned running;

static void on_put(void *context, const struct header *response, const char *value);

static void put_next(struct writer *writer, uint64_t time_ns)
{
    static const char value[VALUE_BYTES];

    if (time_ns >= end_ns) {
        running--;
        return;
    }
    writer->turn = (writer->turn + 1) % KEYS_PER_WRITER;
    writer->key[0] = (char)('a' + writer->turn / 16);
    writer->key[1] = (char)('a' + writer->turn % 16);
    writer->sent_ns = time_ns;
    client_put(writer->key, value, sizeof(value), on_put, writer);
}

/* The version must be the next one. Unless `must_be_next`, it may also be unchanged. */
static void check_version(struct writer *writer, uint64_t version, bool must_be_next)
{
    uint64_t *known = &writer->versions[writer->turn];

    if (version != *known + 1 && (must_be_next || version != *known))
        errx(EXIT_FAILURE, "%s had version %" PRIu64 ", and now has %" PRIu64, writer->key, *known,
             version);
    *known = version;
}

/* Learns whether a failed PUT has taken effect. */
static void on_get(void *context, const struct header *response, const char *value)
{
    struct writer *writer = context;
    uint64_t time_ns = now_ns();

    (void)value;
    if (!response)
        errx(EXIT_FAILURE, "the store is not available");
    check_version(writer, response->version, false);
    if (time_ns - writer->sent_ns > longest_ns)
        longest_ns = time_ns - writer->sent_ns;
    put_next(writer, time_ns);
}

static void on_put(void *context, const struct header *response, const char *value)
{
    struct writer *writer = context;
    uint64_t time_ns = now_ns(), took_ns = time_ns - writer->sent_ns;

    (void)value;
    if (!response) {
        puts_in_doubt++;
        client_get(writer->key, on_get, writer);
        return;
    }
    check_version(writer, response->version, true);
    if (time_ns >= start_ns) {
        if (!puts_done++)
            fprintf(stderr, "the load is ready\n");
        latencies[took_ns / STEP_NS < STEPS ? took_ns / STEP_NS : STEPS - 1]++;
        longest_ns = took_ns > longest_ns ? took_ns : longest_ns;
    }
    put_next(writer, time_ns);
}

static uint64_t percentile_ns(unsigned percent)
{
    uint64_t step = 0;

    for (uint64_t count = latencies[0]; count * 100 < puts_done * percent;)
        count += latencies[++step];
    return step * STEP_NS;
}

void load_run(unsigned writers, double seconds)
{
    uint64_t run;

    if (getentropy(&run, sizeof(run)))
        err(EXIT_FAILURE, "getentropy");
    start_ns = now_ns() + WARM_UP_NS;
    end_ns = start_ns + (uint64_t)(seconds * 1e9);
    running = writers;
    for (unsigned i = 0; i < writers; i++) {
        snprintf(all_writers[i].key, sizeof(all_writers[i].key), "..%02x%012" PRIx64, i & 0xff,
                 run >> 16);
        put_next(&all_writers[i], now_ns());
    }
    while (running)
        transport_run();
    printf("{\"puts_per_s\": %.0f, \"median_ns\": %" PRIu64 ", \"p99_ns\": %" PRIu64
           ", \"longest_ns\": %" PRIu64 ", \"puts_in_doubt\": %" PRIu64 "}\n",
           (double)puts_done * 1e9 / (double)(now_ns() - start_ns), percentile_ns(50),
           percentile_ns(99), longest_ns, puts_in_doubt);
}
