/*
 * swap-crash SEED KILLS REPLICAS [SERVER]...
 *
 * Kills one process after another, each of which has taken up the same store. A process first
 * checks every page against a model, and then its threads write and discard until the seed kills
 * it. The kill falls on a chosen use of a lock in any thread, which is where each step of a
 * request, a grant, a repair and a recovery begins or ends. WRITEs are then often still in flight.
 */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "services/require.h"
#include "services/swap/store/store.h"
#include "unit/random.h"

#define THREADS 3
#define REGION_BYTES MIB /* Each thread has one chunk. */
#define USED_BYTES (3 * EXTENT_BYTES)
#define PATIENCE_S 200

/* A thread's part of the model. It is shared between the processes. */
struct region {
    uint8_t acknowledged[USED_BYTES], attempted[USED_BYTES];
    bool is_pending; /* A request is changing the pages in which the two differ. */
    uint64_t writes;
};

static struct export_settings settings = {
    .patience_ns = 60 * SECOND, .tuning = DEFAULT_TUNING, .partition_count = 1};
static struct swap_state state;
static struct region *regions;
static struct store store;
static struct application application;
static struct random randoms[THREADS];
static _Atomic int64_t steps_left;

int __real_pthread_mutex_lock(pthread_mutex_t *mutex);
int __real_pthread_mutex_unlock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex);

static void take_step(void)
{
    if (--steps_left == 0)
        kill(getpid(), SIGKILL);
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    take_step();
    return __real_pthread_mutex_lock(mutex);
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    take_step();
    return __real_pthread_mutex_unlock(mutex);
}

static void settle(struct region *region, const uint8_t *contents)
{
    memcpy(region->attempted, contents, USED_BYTES);
    state_order();
    memcpy(region->acknowledged, contents, USED_BYTES);
    state_order();
    region->is_pending = false;
}

/* A page of an interrupted request may be old or new, and then stays as it was first read. */
static void check(struct region *region)
{
    static uint8_t contents[USED_BYTES];

    REQUIRE(
        !store_read(&store, &application, contents, (region - regions) * REGION_BYTES, USED_BYTES));
    for (size_t at = 0; at < USED_BYTES; at += SWAP_PAGE_BYTES)
        REQUIRE(!memcmp(contents + at, region->acknowledged + at, SWAP_PAGE_BYTES) ||
                (region->is_pending &&
                 !memcmp(contents + at, region->attempted + at, SWAP_PAGE_BYTES)));
    settle(region, contents);
}

static void *work(void *argument)
{
    struct region *region = argument;
    struct random *random = &randoms[region - regions];

    for (;;) {
        uint64_t choice = random_below(random, 16);
        uint64_t size = choice ? random_below(random, USED_BYTES >> choice % 6) + 1 : USED_BYTES;
        uint64_t at = random_below(random, USED_BYTES - size + 1);
        uint64_t offset = (region - regions) * REGION_BYTES + at;
        bool is_discard = choice < 3;

        memset(region->attempted + at, is_discard ? 0 : (int)random_next(random), size);
        state_order();
        region->is_pending = true;
        REQUIRE(!(is_discard
                      ? store_discard(&store, &application, offset, size)
                      : store_write(&store, &application, region->attempted + at, offset, size)));
        memcpy(region->acknowledged + at, region->attempted + at, size);
        state_order();
        region->is_pending = false;
        region->writes++;
    }
    return NULL;
}

static void open_and_check(void)
{
    struct reason reason;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(PATIENCE_S);
    if (store_open(&store, &settings, &state, &reason)) {
        log_line("%s", reason.text);
        _exit(1);
    }
    pthread_mutex_lock(&store.lock);
    scheduler_add(&store.traffic.scheduler, &application);
    pthread_mutex_unlock(&store.lock);
    for (size_t i = 0; i < THREADS; i++)
        check(&regions[i]);
    REQUIRE(!store.bad_copies);
}

/* One process in three is killed while it recovers. */
static void live_until_killed(struct random *random)
{
    bool dies_early = random_below(random, 3) == 0;
    pthread_t thread;

    steps_left = dies_early ? (int64_t)random_below(random, 120) + 1 : -1;
    open_and_check();
    if (!dies_early)
        steps_left = (int64_t)random_below(random, 400) + 1;
    for (size_t i = 0; i < THREADS; i++) {
        randoms[i].state = random_next(random);
        REQUIRE(!pthread_create(&thread, NULL, work, &regions[i]));
    }
    pthread_join(thread, NULL);
}

/* Every seal has a nonce of its own, which the counter has passed. */
static void check_nonces(void)
{
    size_t pages = THREADS * REGION_BYTES / SWAP_PAGE_BYTES;

    for (size_t i = 0; i < pages; i++) {
        if (!(state.pages[i] & PAGE_PRESENT))
            continue;
        REQUIRE(state.seals[i].nonce < state.header->key.nonces_used);
        for (size_t j = 0; j < i; j++)
            REQUIRE(!(state.pages[j] & PAGE_PRESENT) ||
                    state.seals[i].nonce != state.seals[j].nonce);
    }
}

static void read_settings(int argc, char **argv)
{
    struct reason reason;

    settings.partitions->size_bytes = THREADS * REGION_BYTES;
    settings.replicas = strtoul(argv[3], NULL, 10);
    settings.is_dram = argc == 4;
    REQUIRE(!swap_secret_load(&settings.secret, NULL, &reason));
    for (int i = 4; i < argc; i++)
        REQUIRE(
            !address_parse(argv[i], &settings.servers[settings.server_count++].address, &reason));
}

int main(int argc, char **argv)
{
    REQUIRE(argc >= 4);

    struct random seeds = {strtoul(argv[1], NULL, 10)};
    uint64_t kills = strtoul(argv[2], NULL, 10), journaled = 0;
    int status;

    read_settings(argc, argv);
    regions = mmap(NULL, THREADS * sizeof(*regions), PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(regions != MAP_FAILED && !state_create(&state, &settings, &(struct reason){0}));
    state_remove(state.id);
    for (uint64_t i = 0; i < kills; i++) {
        struct random random = {random_next(&seeds)};

        if (fork() == 0)
            live_until_killed(&random);
        REQUIRE(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
        check_nonces();
        for (size_t j = 0; j < REQUEST_JOBS; j++)
            journaled += !!state.header->journal[j].pages;
    }
    steps_left = -1;
    open_and_check();
    store_close(&store);
    printf(
        "%zu kills, %zu requests of the first thread, %zu journal entries left for a successor\n",
        (size_t)kills, (size_t)regions->writes, (size_t)journaled);
    REQUIRE(journaled && regions->writes);
    return 0;
}
