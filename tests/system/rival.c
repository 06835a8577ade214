/*
 * system-rival ROLE [ARGUMENT]...
 *
 * Acts as one of two users of a test's daemon. Roles that keep running print "ready", and end on
 * SIGTERM.
 */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "ipc/client.h"
#include "verbs/fixture/traffic.h"

#define LIFETIME_SECONDS 240
#define SECRET_SEED 77
#define MOST_HOARDED 1000000
#define UNREAD_CONNECTIONS 400
#define UNREAD_REPLIES 8

static char **arguments;

static void say_ready_and_wait(void)
{
    sigset_t ending;

    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    puts("ready");
    fflush(stdout);
    sigwaitinfo(&ending, NULL);
}

/*
 * Prints a QP number, an address, an rkey and a PSN. After SIGTERM it checks that its memory is
 * unchanged and that its QPs work.
 */
static void keep_secret(void)
{
    struct pair pair = pair_open(default_options());
    struct span secret = span_all(pair.b.buffer);

    span_fill(secret, SECRET_SEED);
    printf("%u %" PRIu64 " %u %u\n", pair.b.qp->qp_num, (uint64_t)secret.sge.addr, secret.rkey,
           endpoint_address(&pair.a).first_psn);
    say_ready_and_wait();
    expect_span(secret, SECRET_SEED);
    span_wipe(secret);
    expect_working(&pair);
}

static uint64_t number_at(int index)
{
    return strtoull(arguments[index], NULL, 10);
}

static void expect_failure(const struct endpoint *self, enum ibv_wr_opcode opcode,
                           struct span local, struct span remote, enum ibv_wc_status status)
{
    post(self, 1, opcode, local, remote);
    expect_completion(self, 1, status);
    expect_untouched(self->buffer);
}

/*
 * use-keys QP ADDRESS KEY PSN: tries the other user's key against that user's QP, against a QP of
 * its own, and as an lkey. Every attempt must fail.
 */
static void use_keys(void)
{
    struct span secret = {.bytes = (uint8_t *)number_at(1),
                          .sge = {number_at(1), KIB, number_at(2)},
                          .rkey = number_at(2)};
    struct options options = default_options();

    options.timeout = 8;
    options.retry_count = 1;
    options.first_psn = number_at(3);
    for (int reads = 0; reads < 2; reads++) {
        enum ibv_wr_opcode opcode = reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;
        struct endpoint self = endpoint_open(options);
        struct address owner = endpoint_address(&self);
        struct pair own = pair_open(options), other = pair_open(options);

        owner.qp_number = number_at(0);
        endpoint_advance(&self, owner, IBV_QPS_RTS);
        expect_failure(&self, opcode, span_of(self.buffer, 0, KIB), secret, IBV_WC_RETRY_EXC_ERR);
        expect_failure(&own.a, opcode, span_of(own.a.buffer, 0, KIB), secret,
                       IBV_WC_REM_ACCESS_ERR);
        expect_failure(&other.a, opcode, secret, span_of(other.b.buffer, 0, KIB),
                       IBV_WC_LOC_PROT_ERR);
        expect_untouched(other.b.buffer);
    }
}

/*
 * Each hoard_*() role allocates one of the daemon's resources until it is refused, and keeps them
 * all.
 */
static void hoard_connections(void)
{
    struct reason reason;
    int count = 0;

    while (count < MOST_HOARDED && client_connect(&reason) >= 0)
        count++;
    puts(reason.text);
    say_ready_and_wait();
}

static void hoard_channels(void)
{
    struct ibv_context *context = device_open();

    while (ibv_create_comp_channel(context))
        continue;
    assert_int_equal(errno, ENOMEM);
    say_ready_and_wait();
}

static void hoard_qps(void)
{
    struct endpoint self = endpoint_open(default_options());
    struct ibv_qp_init_attr init = qp_init_attributes(&self);

    init.cap = (struct ibv_qp_cap){1, 1, 1, 1, 0};
    while (ibv_create_qp(self.pd, &init))
        continue;
    assert_int_equal(errno, ENOMEM);
    say_ready_and_wait();
}

static struct endpoint open_datagram_endpoint(void)
{
    struct options options = default_options();

    options.transport = IBV_QPT_UD;
    return endpoint_open(options);
}

static union ibv_gid numbered_group(uint64_t number)
{
    union ibv_gid group = {.raw = {0xff, 0x15}};

    group.global.interface_id = number;
    return group;
}

/* Joins as many groups as the device allows, and then attaches as many QPs to group 1. */
static void hoard_groups(void)
{
    struct endpoint self = open_datagram_endpoint();
    struct ibv_device_attr limits;
    union ibv_gid group;
    int count = 0;

    assert_int_equal(ibv_query_device(self.context, &limits), 0);
    do
        group = numbered_group(++count);
    while (ibv_attach_mcast(self.qp, &group, 0) == 0);
    assert_int_equal(count - 1, limits.max_mcast_grp);
    group = numbered_group(1);
    for (count = 1; ibv_attach_mcast(endpoint_sibling(&self).qp, &group, 0) == 0;)
        count++;
    assert_int_equal(count, limits.max_mcast_qp_attach);
    say_ready_and_wait();
}

static void join_groups(void)
{
    struct endpoint self = open_datagram_endpoint();
    union ibv_gid crowded = numbered_group(1), fresh = numbered_group(0);

    assert_int_equal(ibv_attach_mcast(self.qp, &crowded, 0), 0);
    assert_int_equal(ibv_attach_mcast(self.qp, &fresh, 0), 0);
}

/*
 * Requests replies that carry a descriptor, reads none, and shuts down its side of each connection.
 */
static void hoard_replies(void)
{
    struct request request = {.type = REQUEST_NETWORK, .network.action = NETWORK_SHOW};
    struct reason reason = {""};

    for (int count = 0, socket;
         count < UNREAD_CONNECTIONS && (socket = client_connect(&reason)) >= 0; count++) {
        for (int i = 0; i < UNREAD_REPLIES; i++)
            message_send(socket, &request, sizeof(request), NULL);
        shutdown(socket, SHUT_WR);
        poll(&(struct pollfd){.fd = socket, .events = POLLRDHUP}, 1, 10);
    }
    puts(reason.text);
    say_ready_and_wait();
}

int main(int argc, char **argv)
{
    const struct test roles[] = {{"keep-secret", keep_secret},
                                 {"use-keys", use_keys},
                                 {"hoard-connections", hoard_connections},
                                 {"hoard-channels", hoard_channels},
                                 {"hoard-groups", hoard_groups},
                                 {"join-groups", join_groups},
                                 {"hoard-replies", hoard_replies},
                                 {"hoard-qps", hoard_qps}};

    arguments = argv + 2;
    alarm(LIFETIME_SECONDS);
    /* Outside a test, cmocka would otherwise fail without a message. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    harness_init_for("fv0");
    for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(roles); i++) {
        if (strcmp(argv[1], roles[i].name) == 0) {
            roles[i].run();
            _exit(EXIT_SUCCESS);
        }
    }
    fprintf(stderr, "usage: %s ROLE [ARGUMENT]...\n", argv[0]);
    return EXIT_FAILURE;
}
