/*
 * rdma_cm on a port that `fairverbs fault` has taken down. The program must be started by
 * `fairverbs run`. Its peer is a child process in another tenant, whose port stays up.
 */
#include <poll.h>

#include "cm/ids.h"
#include "system/inject_fault.h"

#define LOOPBACK "127.0.0.1"
/* Long enough for a request to be retried. */
#define SILENCE_MS 700

static struct rdma_conn_param without_qp = {.qp_num = 7};

static void join_another_tenant(void)
{
    assert_ok(unsetenv("FAIRVERBS_RUN_ID"));
    assert_ok(setenv("FAIRVERBS_TENANT", "peer", true));
}

static void expect_silence(const struct rdma_cm_id *id)
{
    assert_int_equal(poll(&(struct pollfd){.fd = id->channel->fd, .events = POLLIN}, 1, SILENCE_MS),
                     0);
}

static void address_does_not_resolve(void)
{
    struct rdma_cm_id *id = make_id(make_channel(), RDMA_PS_TCP);

    inject_fault("port-down");
    assert_ok(rdma_resolve_addr(id, NULL, address_of(LOOPBACK, 1), RESOLVE_MS));
    expect_event(id->channel, RDMA_CM_EVENT_ADDR_ERROR, -EHOSTUNREACH);
    inject_fault("port-up");
    assert_ok(rdma_resolve_addr(id, NULL, address_of(LOOPBACK, 1), RESOLVE_MS));
    expect_event(id->channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
}

static void call(int socket, void *unused)
{
    __be16 port;

    (void)unused;
    join_another_tenant();
    socket_receive(socket, &port, sizeof(port));

    struct rdma_cm_id *caller = make_caller(LOOPBACK, port, RDMA_PS_TCP);
    assert_ok(rdma_connect(caller, &without_qp));
    socket_barrier(socket);
    socket_barrier(socket);
}

static void listener_gets_a_request_only_when_its_port_is_up_again(void)
{
    struct child peer = child_start(call, NULL);
    struct rdma_cm_id *listener = make_listener(LOOPBACK, RDMA_PS_TCP);
    __be16 port = rdma_get_src_port(listener);

    inject_fault("port-down");
    socket_send(peer.socket, &port, sizeof(port));
    socket_barrier(peer.socket);
    expect_silence(listener);
    inject_fault("port-up");
    expect_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    socket_barrier(peer.socket);
    child_join(peer);
}

static void serve(int socket, void *unused)
{
    (void)unused;
    join_another_tenant();

    struct rdma_cm_id *listener = make_listener(LOOPBACK, RDMA_PS_TCP);
    __be16 port = rdma_get_src_port(listener);

    socket_send(socket, &port, sizeof(port));
    socket_barrier(socket);
    expect_silence(listener);
    socket_barrier(socket);
    expect_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
}

static void request_leaves_only_when_the_callers_port_is_up_again(void)
{
    struct child peer = child_start(serve, NULL);
    __be16 port;

    socket_receive(peer.socket, &port, sizeof(port));

    struct rdma_cm_id *caller = make_caller(LOOPBACK, port, RDMA_PS_TCP);
    inject_fault("port-down");
    assert_ok(rdma_connect(caller, &without_qp));
    socket_barrier(peer.socket);
    socket_barrier(peer.socket);
    inject_fault("port-up");
    child_join(peer);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(address_does_not_resolve),
        TEST(listener_gets_a_request_only_when_its_port_is_up_again),
        TEST(request_leaves_only_when_the_callers_port_is_up_again),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
