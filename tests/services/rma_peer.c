/*
 * Tests the shared library, as a target or as an initiator.
 *
 *   services-rma serve ADDRESS
 *   services-rma use ADDRESS BYTES
 *
 * The initiator calls each function, checks every byte, and restores the region's first key.
 */
#include <errno.h>
#include <fairverbs/rma.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "services/pattern.h"
#include "services/require.h"

#define REGION 3
#define PATIENCE_S 240

static const struct fv_rma_key first_key = {{1, 2, 3}};
static uint8_t memory[8 << 20];
static struct fv_rma *rma;
static struct fv_rma_peer *peer;
static volatile sig_atomic_t is_stopped;

static void stop(int number)
{
    is_stopped = number;
}

/* Serves through fv_rma_fd(), as a program with its own event loop would. */
static void serve(void)
{
    struct pollfd watched = {.fd = fv_rma_fd(rma), .events = POLLIN};
    uint32_t all = FV_RMA_READ | FV_RMA_WRITE | FV_RMA_REKEY;

    REQUIRE(!fv_rma_expose(rma, REGION, memory, sizeof(memory), all, &first_key));
    REQUIRE(fv_rma_expose(rma, REGION, memory, 1, all, &first_key) == -EEXIST);
    signal(SIGTERM, stop);
    printf("port %u, ready\n", fv_rma_port(rma));
    while (!is_stopped)
        REQUIRE(poll(&watched, 1, 100) < 1 || !fv_rma_run(rma, 0));
    REQUIRE(!fv_rma_withdraw(rma, REGION) && fv_rma_withdraw(rma, REGION) == -ENOENT);
}

static struct fv_rma_grant grant(const struct fv_rma_key *key, uint32_t operation)
{
    struct fv_rma_grant given = {.region = REGION, operation, getpid()};

    REQUIRE(!fv_rma_derive(key, fv_rma_host(rma), &given) && !fv_rma_add_grant(peer, &given));
    return given;
}

/* Repeats a command until the network lets it through, and returns its status. */
static int command(struct fv_rma_grant given, size_t size)
{
    struct fv_rma_command params = {sizeof(params), &given, 0, memory, size, .context = &params};
    struct fv_rma_completion completion = {.struct_size = sizeof(completion)};

    do {
        REQUIRE(!fv_rma_submit(peer, &params));
        while (!fv_rma_poll(rma, &completion))
            REQUIRE(!fv_rma_run(rma, FV_RMA_FOREVER));
    } while (completion.status == -ETIMEDOUT || completion.status == -ETIME);
    REQUIRE(completion.context == &params && completion.total_delay_ns > completion.issue_delay_ns);
    return (int)completion.status;
}

static void note(int status, void *result)
{
    REQUIRE(fv_rma_read(peer, REGION, 0, NULL, 0, 0) == -EDEADLK);
    *(int *)result = status;
}

static void require_child_cannot_send(void)
{
    pid_t child = fork();
    int status;

    if (!child)
        _exit(fv_rma_run(rma, 0) != -EIO || fv_rma_read(peer, REGION, 0, NULL, 0, 0) != -EIO);
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void use(size_t size)
{
    static int result = 1;
    struct fv_rma_transfer read = {sizeof(read), REGION, FV_RMA_READ, 1,      memory,
                                   size,         0,      note,        &result};
    struct fv_rma_stats stats = {.struct_size = sizeof(stats)};
    struct fv_rma_key next_key;

    REQUIRE(fv_rma_read(peer, REGION, 0, memory, 1, 0) == -EACCES);

    struct fv_rma_grant stale = grant(&first_key, FV_RMA_READ);
    grant(&first_key, FV_RMA_WRITE);
    grant(&first_key, FV_RMA_REKEY);
    pattern_fill(memory, size, getpid());
    REQUIRE(!fv_rma_write(peer, REGION, 1, memory, size, 1));
    REQUIRE(fv_rma_write(peer, REGION, sizeof(memory), memory, 1, 0) == -ERANGE);
    REQUIRE(!command(stale, FV_RMA_MAX_COMMAND_SIZE));
    REQUIRE(pattern_holds(memory + 1, FV_RMA_MAX_COMMAND_SIZE - 1, getpid()));
    require_child_cannot_send();

    REQUIRE(!fv_rma_make_key(&next_key));
    grant(&next_key, FV_RMA_READ);
    memset(memory, POISON, size);
    REQUIRE(!fv_rma_start(peer, &read) && !fv_rma_rekey(peer, REGION, &next_key));
    while (result == 1)
        REQUIRE(!fv_rma_run(rma, FV_RMA_FOREVER));
    REQUIRE(!result && pattern_holds(memory, size, getpid()) && command(stale, 1) == -EACCES);
    REQUIRE(!fv_rma_rekey(peer, REGION, &first_key));

    REQUIRE(!fv_rma_start(peer, &read));
    fv_rma_drop_grants(peer, REGION);
    while (!result)
        REQUIRE(!fv_rma_run(rma, FV_RMA_FOREVER));
    REQUIRE(result == -EACCES);
    fv_rma_get_stats(rma, &stats);
    printf("success, having tried again %" PRIu64 " times\n", stats.retries);
}

int main(int argc, char **argv)
{
    struct fv_rma_options options = {sizeof(options), argc == 3 ? argv[2] : NULL,
                                     getenv("SERVICE_DEVICE"), .peer_timeout_ns = 30 * SECOND};

    setlinebuf(stdout);
    alarm(PATIENCE_S);
    if (fv_rma_open(&options, &rma) || (argc == 4 && fv_rma_attach(rma, argv[2], &peer))) {
        fprintf(stderr, "%s\n", fv_rma_last_error());
        fv_rma_close(rma);
        return 1;
    }
    if (argc == 3)
        serve();
    else
        use(strtoul(argv[3], NULL, 10));
    fv_rma_detach(peer);
    fv_rma_close(rma);
    return 0;
}
