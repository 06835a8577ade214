/*
 * swap-model SEED REPLICAS [SERVER]...
 *
 * Threads read, write and discard random ranges of a store, and compare it with a copy in plain
 * memory. The threads' strips interleave and share pages. It prints "ready", and runs until
 * SIGTERM.
 */
#include <signal.h>
#include <unistd.h>

#include "services/require.h"
#include "services/swap/store/store.h"
#include "unit/random.h"

#define THREADS 6
#define CHUNKS 6
#define STRIP_BYTES 150001
#define STRIPS (CHUNKS * MIB / STRIP_BYTES / THREADS)
#define PATIENCE_S 1500

static struct store store;
static uint8_t model[CHUNKS * MIB];
static atomic_bool is_stopped;
static pthread_barrier_t barrier;

static struct worker {
    pthread_t thread;
    struct application application;
    struct random random;
    uint8_t buffer[STRIP_BYTES];
} workers[THREADS];

static void compare(struct worker *worker, uint64_t at, uint64_t size)
{
    REQUIRE(!store_read(&store, &worker->application, worker->buffer, at, size));
    REQUIRE(memcmp(worker->buffer, model + at, size) == 0);
}

static void step(struct worker *worker)
{
    struct random *random = &worker->random;
    uint64_t strip = (random_below(random, STRIPS) * THREADS + (worker - workers)) * STRIP_BYTES;
    uint64_t size = random_below(random, STRIP_BYTES >> random_below(random, 8)) + 1;
    uint64_t at = strip + random_below(random, STRIP_BYTES - size + 1),
             choice = random_below(random, 8);

    if (choice < 3) {
        for (uint64_t i = 0; i < size; i += 512)
            memset(model + at + i, (int)random_next(random), min_u64(512, size - i));
        REQUIRE(!store_write(&store, &worker->application, model + at, at, size));
    } else if (choice == 3) {
        memset(model + at, 0, size);
        REQUIRE(!store_discard(&store, &worker->application, at, size));
    } else if (choice == 4) {
        for (uint64_t i = align_up(at, SWAP_PAGE_BYTES); i + SWAP_PAGE_BYTES <= at + size;
             i += SWAP_PAGE_BYTES)
            compare(worker, i, SWAP_PAGE_BYTES);
    } else {
        compare(worker, at, size);
    }
}

/* Between rounds a whole chunk is discarded, so that grants come and go too. */
static void *work(void *argument)
{
    static bool is_over;
    struct worker *worker = argument;

    do {
        for (int i = 0; i < 100; i++)
            step(worker);
        pthread_barrier_wait(&barrier);
        if (worker == workers) {
            uint64_t at = random_below(&worker->random, CHUNKS) * MIB;

            REQUIRE(!store_discard(&store, &worker->application, at, MIB));
            memset(model + at, 0, MIB);
            is_over = is_stopped;
        }
        pthread_barrier_wait(&barrier);
    } while (!is_over);
    return NULL;
}

static void open_store(int argc, char **argv)
{
    static struct export_settings settings = {.patience_ns = 60 * SECOND,
                                              .partition_count = 1,
                                              .partitions = {{.size_bytes = sizeof(model)}},
                                              .tuning = DEFAULT_TUNING};
    static struct swap_state state;
    struct reason reason;

    /* The scheduler then starts and stops all the time. */
    settings.tuning.check_ms = 2;
    settings.tuning.threshold = -400;
    settings.tuning.boundaries[0] = -1;
    settings.tuning.boundaries[1] = 2;
    settings.replicas = strtoul(argv[2], NULL, 10);
    settings.is_dram = argc == 3;
    REQUIRE(!swap_secret_load(&settings.secret, NULL, &reason));
    for (int i = 3; i < argc; i++)
        REQUIRE(
            !address_parse(argv[i], &settings.servers[settings.server_count++].address, &reason));
    REQUIRE(!state_create(&state, &settings, &reason));
    state_remove(state.id);
    if (store_open(&store, &settings, &state, &reason)) {
        log_line("%s", reason.text);
        _exit(1);
    }
}

int main(int argc, char **argv)
{
    sigset_t ending;

    alarm(PATIENCE_S);
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    open_store(argc, argv);
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (uint32_t i = 0; i < THREADS; i++) {
        workers[i].random.state = strtoul(argv[1], NULL, 10) * THREADS + i;
        pthread_mutex_lock(&store.lock);
        scheduler_add(&store.traffic.scheduler, &workers[i].application);
        scheduler_configure(&store.traffic.scheduler, &workers[i].application,
                            &(struct app_config){.is_critical = i == 1, i + 1});
        pthread_mutex_unlock(&store.lock);
        REQUIRE(!pthread_create(&workers[i].thread, NULL, work, &workers[i]));
    }
    dprintf(STDOUT_FILENO, "ready\n");
    sigwait(&ending, &(int){0});
    is_stopped = true;
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    for (uint64_t at = 0; at < sizeof(model); at += EXTENT_BYTES)
        compare(workers, at, EXTENT_BYTES);
    store_close(&store);
    REQUIRE(!store.bad_copies);
    return 0;
}
