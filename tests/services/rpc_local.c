/* services-rpc HOST: the shared library's functions, with a server on another thread. */
#include <errno.h>
#include <fairverbs/rpc.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "services/pattern.h"
#include "services/require.h"
#include "unit/unit.h"

#define PATIENCE_NS (60 * SECOND)

enum type {
    ECHO,
    ECHO_ON_WORKER,
    RELAY, /* Answers with the response to a nested call. */
    HOLD,
    UNKNOWN,
};

static const char *host;
static char address[64];
static struct fv_rpc *client, *server;
static struct fv_rpc_session *session, *relay_session;
static pthread_t server_thread;
static struct fv_rpc_request *_Atomic held;
static atomic_uint server_wakings;
static bool is_serving;

static void echo(struct fv_rpc_request *request, const void *data, size_t size, void *is_on_worker)
{
    REQUIRE(!pthread_equal(pthread_self(), server_thread) == !!is_on_worker);
    REQUIRE(!fv_rpc_respond(request, data, size));
}

static void pass_on(int status, const void *response, size_t size, void *request)
{
    REQUIRE(!status && !fv_rpc_respond(request, response, size));
}

static void relay(struct fv_rpc_request *request, const void *data, size_t size, void *context)
{
    struct fv_rpc_submission call = {sizeof(call), ECHO_ON_WORKER,  fv_rpc_keep(request),
                                     size,         .done = pass_on, .context = request};

    (void)data, (void)context;
    REQUIRE(relay_session || !fv_rpc_connect(server, address, &relay_session));
    REQUIRE(fv_rpc_call(relay_session, ECHO, NULL, 0, NULL, 0, 0) == -EDEADLK);
    REQUIRE(!fv_rpc_submit(relay_session, &call, NULL));
}

static void hold(struct fv_rpc_request *request, const void *data, size_t size, void *context)
{
    (void)data, (void)size, (void)context;
    held = request;
}

/* Serves through fv_rpc_fd(), as a program with its own event loop would. */
static void *serve(void *unused)
{
    struct pollfd watched = {.fd = fv_rpc_fd(server), .events = POLLIN};

    while (is_serving) {
        REQUIRE(poll(&watched, 1, -1) == 1);
        server_wakings++;
        REQUIRE(!fv_rpc_run(server, 0));
    }
    fv_rpc_close(server);
    return unused;
}

static void start_server(uint16_t port)
{
    struct fv_rpc_options options = {sizeof(options), address, .peer_timeout_ns = 3600 * SECOND};

    snprintf(address, sizeof(address), "%s:%u", host, port);
    assert_int_equal(fv_rpc_open(&options, &server), 0);
    snprintf(address, sizeof(address), "%s:%u", host, fv_rpc_port(server));
    assert_int_equal(fv_rpc_handle(server, ECHO, 0, echo, NULL), 0);
    assert_int_equal(fv_rpc_handle(server, ECHO_ON_WORKER, FV_RPC_ON_WORKER, echo, server), 0);
    assert_int_equal(fv_rpc_handle(server, RELAY, 0, relay, NULL), 0);
    assert_int_equal(fv_rpc_handle(server, HOLD, FV_RPC_ON_WORKER, hold, NULL), 0);
    is_serving = true;
    relay_session = NULL;
    assert_int_equal(pthread_create(&server_thread, NULL, serve, NULL), 0);
}

static void end_service(void *unused)
{
    (void)unused;
    is_serving = false;
}

static void stop_server(void)
{
    assert_int_equal(fv_rpc_post(server, end_service, NULL), 0);
    pthread_join(server_thread, NULL);
}

static void note_session(struct fv_rpc_session *which, int status, void *latest)
{
    (void)which;
    *(int *)latest = status;
}

static int latest_status;

static int open_both(void **state)
{
    struct fv_rpc_options options = {sizeof(options), host, .peer_timeout_ns = 3600 * SECOND,
                                     .on_session = note_session, .context = &latest_status};

    (void)state;
    start_server(0);
    return fv_rpc_open(&options, &client) || fv_rpc_connect(client, address, &session);
}

static int close_both(void **state)
{
    (void)state;
    fv_rpc_close(client);
    stop_server();
    return 0;
}

static ssize_t ping(struct fv_rpc_session *on, enum type type, uint64_t timeout_ns)
{
    char response[4];

    return fv_rpc_call(on, type, "ping", 4, response, sizeof(response), timeout_ns);
}

TEST(each_kind_of_handler_answers_any_size)
{
    static char request[300000], response[sizeof(request)];
    const size_t sizes[] = {0, 33, 4064, sizeof(request)};

    for (size_t i = 0; i < 4 * (RELAY + 1); i++) {
        size_t size = sizes[i % 4];

        pattern_fill(request, size, i);
        assert_int_equal(fv_rpc_call(session, i / 4, request, size, response, size, PATIENCE_NS),
                         size);
        assert_true(pattern_holds(response, size, i));
    }
    assert_int_equal(ping(session, UNKNOWN, PATIENCE_NS), -ENOSYS);
    assert_int_equal(fv_rpc_call(session, ECHO, request, 9, response, 8, PATIENCE_NS), -EMSGSIZE);
    assert_int_equal(fv_rpc_call(session, ECHO, request, FV_RPC_MAX_SIZE + 1, NULL, 0, 0),
                     -EMSGSIZE);
}

static void note_status(int status, const void *response, size_t size, void *result)
{
    (void)response, (void)size;
    *(int *)result = status;
}

static uint64_t submit_held(int *status)
{
    struct fv_rpc_submission call = {sizeof(call), HOLD, .done = note_status, .context = status};
    uint64_t id;

    *status = 1;
    held = NULL;
    assert_int_equal(fv_rpc_submit(session, &call, &id), 0);
    while (!held)
        assert_int_equal(fv_rpc_run(client, MILLISECOND), 0);
    return id;
}

TEST(a_call_can_be_cancelled_or_time_out)
{
    int status;

    assert_int_equal(fv_rpc_cancel(client, submit_held(&status)), 0);
    while (!fv_rpc_is_abandoned(held))
        assert_int_equal(fv_rpc_run(client, MILLISECOND), 0);
    assert_int_equal(status, -ECANCELED);
    assert_int_equal(fv_rpc_respond(held, NULL, 0), 0);
    assert_int_equal(ping(session, HOLD, 20 * MILLISECOND), -ETIMEDOUT);
    assert_int_equal(ping(session, ECHO, PATIENCE_NS), 4);
}

TEST(closing_ends_each_call)
{
    int status;

    submit_held(&status);
    fv_rpc_close(client);
    client = NULL;
    assert_int_equal(status, -ECANCELED);
}

TEST(an_idle_server_is_not_woken)
{
    assert_int_equal(ping(session, ECHO, PATIENCE_NS), 4);
    clock_sleep(100 * MILLISECOND);

    unsigned before = server_wakings;
    clock_sleep(200 * MILLISECOND);
    /* An earlier wake-up may still be counted late. */
    assert_in_range(server_wakings - before, 0, 3);
    assert_int_equal(ping(session, ECHO, PATIENCE_NS), 4);
}

TEST(a_restart_is_told_from_an_absence)
{
    uint16_t port = fv_rpc_port(server);
    struct fv_rpc_session *second;

    assert_int_equal(ping(session, ECHO, PATIENCE_NS), 4);
    stop_server();
    start_server(port);
    assert_int_equal(ping(session, ECHO, PATIENCE_NS), -ECONNRESET);
    assert_int_equal(latest_status, -ECONNRESET);
    assert_int_equal(fv_rpc_connect(client, address, &second), 0);
    assert_int_equal(ping(second, ECHO, PATIENCE_NS), 4);
    assert_int_equal(latest_status, 0);

    stop_server();
    assert_int_equal(ping(second, ECHO, PATIENCE_NS), -EHOSTDOWN);
    fv_rpc_disconnect(second);
    assert_int_equal(fv_rpc_connect(client, address, &second), 0);
    assert_int_equal(ping(second, ECHO, PATIENCE_NS), -ECONNREFUSED);
    start_server(0);
}

static void expect_refusal(int error, const char *cause, struct fv_rpc_options options)
{
    struct fv_rpc *rpc;

    assert_int_equal(fv_rpc_open(&options, &rpc), error);
    assert_null(rpc);
    assert_non_null(strstr(fv_rpc_last_error(), cause));
}

TEST(a_refusal_names_its_cause)
{
    const size_t size = sizeof(struct fv_rpc_options);
    struct fv_rpc_session *none;

    expect_refusal(-EINVAL, "struct_size", (struct fv_rpc_options){0});
    expect_refusal(-EINVAL, "credits is 513", (struct fv_rpc_options){size, .credits = 513});
    expect_refusal(-EINVAL, ":65536", (struct fv_rpc_options){size, .address = ":65536"});
    expect_refusal(-ENODEV, "no device x", (struct fv_rpc_options){size, .device = "x"});
    expect_refusal(-EADDRINUSE, address, (struct fv_rpc_options){size, .address = address});
    assert_int_equal(fv_rpc_connect(client, host, &none), -EINVAL);
    assert_non_null(strstr(fv_rpc_last_error(), "a host and a port"));
}

TEST(a_later_releases_options_pass_unless_they_set_more)
{
    struct {
        struct fv_rpc_options known;
        uint64_t unknown;
    } later = {{.struct_size = sizeof(later)}, 1};
    struct fv_rpc *rpc;

    assert_int_equal(fv_rpc_open(&later.known, &rpc), -EINVAL);
    later.unknown = 0;
    assert_int_equal(fv_rpc_open(&later.known, &rpc), 0);
    fv_rpc_close(rpc);
}

#define cmocka_test(name) cmocka_unit_test_setup_teardown(name, open_both, close_both)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_test(each_kind_of_handler_answers_any_size),
        cmocka_test(a_call_can_be_cancelled_or_time_out),
        cmocka_test(closing_ends_each_call),
        cmocka_test(an_idle_server_is_not_woken),
        cmocka_test(a_restart_is_told_from_an_absence),
        cmocka_test(a_refusal_names_its_cause),
        cmocka_test(a_later_releases_options_pass_unless_they_set_more),
    };

    REQUIRE(argc == 2);
    host = argv[1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
