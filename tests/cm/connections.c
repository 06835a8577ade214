/* Making and ending connections, and the channels that report it. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <unistd.h>

#include "cm/ids.h"

#define LOOPBACK "127.0.0.1"
#define REJECTED_BY_PROGRAM 28

static struct rdma_cm_id *listener;
static struct rdma_conn_param without_qp = {.qp_num = 7};

static struct rdma_cm_id *new_caller(void)
{
    if (!listener)
        listener = make_listener(LOOPBACK, RDMA_PS_TCP);
    return make_caller(LOOPBACK, rdma_get_src_port(listener), RDMA_PS_TCP);
}

static struct acked_event expect_request(void)
{
    struct acked_event request = expect_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST, 0);

    assert_ptr_equal(request.event.listen_id, listener);
    return request;
}

static struct ibv_qp_attr attributes_of(const struct rdma_cm_id *id)
{
    struct ibv_qp_init_attr initial;
    struct ibv_qp_attr attributes;

    assert_int_equal(ibv_query_qp(id->qp, &attributes, IBV_QP_STATE | IBV_QP_AV, &initial), 0);
    return attributes;
}

static void set_byte(struct rdma_cm_id *id, int option, uint8_t value)
{
    assert_ok(rdma_set_option(id, RDMA_OPTION_ID, option, &value, sizeof(value)));
}

static void parameters_and_options_reach_both_qps(void)
{
    struct rdma_cm_id *caller = new_caller();

    set_byte(caller, RDMA_OPTION_ID_TOS, 0x68);
    set_byte(caller, RDMA_OPTION_ID_ACK_TIMEOUT, 21);
    make_qp(caller);
    assert_ok(rdma_connect(caller, &(struct rdma_conn_param){.responder_resources = 2,
                                                             .initiator_depth = 5,
                                                             .retry_count = 6,
                                                             .rnr_retry_count = 3}));

    struct acked_event request = expect_request();
    struct rdma_cm_id *passive = request.event.id;
    assert_int_equal(request.event.param.conn.qp_num, caller->qp->qp_num);
    assert_int_equal(request.event.param.conn.responder_resources, 5);
    assert_int_equal(request.event.param.conn.initiator_depth, 2);
    make_qp(passive);
    assert_ok(rdma_accept(passive, &(struct rdma_conn_param){.responder_resources = 4,
                                                             .initiator_depth = 1,
                                                             .rnr_retry_count = 7}));
    expect_event(caller->channel, RDMA_CM_EVENT_ESTABLISHED, 0);
    expect_event(passive->channel, RDMA_CM_EVENT_ESTABLISHED, 0);

    struct ibv_qp_attr ours = attributes_of(caller), theirs = attributes_of(passive);
    assert_true(ours.max_rd_atomic == 4 && theirs.max_dest_rd_atomic == 4);
    assert_true(ours.max_dest_rd_atomic == 1 && theirs.max_rd_atomic == 1);
    assert_true(ours.retry_cnt == 6 && theirs.retry_cnt == 6);
    assert_true(ours.rnr_retry == 7 && theirs.rnr_retry == 3);
    assert_true(ours.timeout == 21 && theirs.timeout == 21);
    assert_true(ours.ah_attr.grh.traffic_class == 0x68 && theirs.ah_attr.grh.traffic_class == 0x68);
    assert_true(ours.qp_access_flags & theirs.qp_access_flags & IBV_ACCESS_REMOTE_READ);
    expect_delivery(caller, passive, NULL);
    expect_delivery(passive, caller, NULL);
}

static void private_data_goes_both_ways_up_to_its_limit(void)
{
    struct rdma_cm_id *caller = new_caller();
    uint8_t data[255];
    struct rdma_conn_param parameters = {.qp_num = 7, .private_data = data, .private_data_len = 57};

    for (size_t i = 0; i < sizeof(data); i++)
        data[i] = i + 1;
    assert_fails(rdma_connect(caller, &parameters), EINVAL);
    parameters.private_data_len = 56;
    assert_ok(rdma_connect(caller, &parameters));

    struct acked_event request = expect_request();
    assert_int_equal(request.event.param.conn.private_data_len, 56);
    assert_memory_equal(request.private_data, data, 56);
    parameters.private_data_len = 197;
    assert_fails(rdma_accept(request.event.id, &parameters), EINVAL);
    parameters.private_data_len = 196;
    assert_ok(rdma_accept(request.event.id, &parameters));

    /* With no QP in the id, the program finishes the connection itself. */
    struct acked_event reply = expect_event(caller->channel, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
    assert_memory_equal(reply.private_data, data, 196);
    assert_false(has_event(listener->channel));
    assert_ok(rdma_establish(caller));
    expect_event(listener->channel, RDMA_CM_EVENT_ESTABLISHED, 0);
    assert_fails(rdma_notify(request.event.id, IBV_EVENT_COMM_EST), EISCONN);
}

static void refusals_reach_the_caller(void)
{
    struct rdma_cm_id *caller = new_caller();

    assert_ok(rdma_connect(caller, &without_qp));
    assert_ok(rdma_reject(expect_request().event.id, "busy", 5));

    struct acked_event refusal =
        expect_event(caller->channel, RDMA_CM_EVENT_REJECTED, REJECTED_BY_PROGRAM);
    assert_string_equal((char *)refusal.private_data, "busy");

    caller = new_caller();
    assert_ok(rdma_connect(caller, &without_qp));
    release(expect_request().event.id);
    expect_event(caller->channel, RDMA_CM_EVENT_REJECTED, REJECTED_BY_PROGRAM);

    struct rdma_event_channel *channel = listener->channel;
    caller = new_caller();
    assert_ok(rdma_connect(caller, &without_qp));
    release(listener);
    expect_event(caller->channel, RDMA_CM_EVENT_REJECTED, REJECTED_BY_PROGRAM);
    assert_false(has_event(channel));
}

static void withdrawn_request_cannot_be_accepted(void)
{
    struct rdma_cm_id *caller = new_caller();

    assert_ok(rdma_connect(caller, &without_qp));
    release(caller);
    assert_fails(rdma_accept(expect_request().event.id, &without_qp), EINVAL);
}

static void request_beyond_the_backlog_waits_for_room(void)
{
    listener = make_id(make_channel(), RDMA_PS_TCP);
    assert_ok(rdma_listen(listener, 1));

    struct rdma_cm_id *first = new_caller(), *second = new_caller();
    assert_ok(rdma_connect(first, &without_qp));
    assert_ok(rdma_connect(second, &without_qp));
    assert_int_equal(rdma_get_dst_port(expect_request().event.id), rdma_get_src_port(first));
    assert_int_equal(rdma_get_dst_port(expect_request().event.id), rdma_get_src_port(second));
    assert_false(has_event(second->channel));
}

/* Destroying a listener rejects the requests in its backlog at once, and no others. */
static void backlog_holds_more_requests_than_the_default(void)
{
    const int count = 1100;
    struct rdma_event_channel *channel = make_channel();

    listener = make_id(make_channel(), RDMA_PS_TCP);
    assert_ok(rdma_listen(listener, count));
    for (int i = 0; i < count; i++) {
        struct rdma_cm_id *id = make_id(channel, RDMA_PS_TCP);

        assert_ok(rdma_resolve_addr(id, NULL, address_of(LOOPBACK, rdma_get_src_port(listener)),
                                    RESOLVE_MS));
        expect_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
        assert_ok(rdma_resolve_route(id, RESOLVE_MS));
        expect_event(channel, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
        assert_ok(rdma_connect(id, &without_qp));
    }
    release(listener);
    for (int i = 0; i < count; i++)
        expect_event(channel, RDMA_CM_EVENT_REJECTED, REJECTED_BY_PROGRAM);
}

static void listener_may_be_a_little_late(void)
{
    for (uint64_t start_ns = clock_now_ns();; keep_waiting(start_ns, "a request")) {
        listener = make_id(make_channel(), RDMA_PS_TCP);
        assert_ok(rdma_bind_addr(listener, address_of(LOOPBACK, 0)));

        struct rdma_cm_id *caller = new_caller();
        assert_ok(rdma_connect(caller, &without_qp));
        assert_ok(rdma_listen(listener, 0));
        /* An event here means that this process was too slow to listen, so the test tries again. */
        if (!has_event(caller->channel))
            break;
    }
    expect_request();
}

static void disconnect_is_seen_at_both_ends(void)
{
    struct rdma_cm_id *caller = new_caller();
    struct connection pair = establish(caller, listener);

    assert_ok(rdma_disconnect(pair.passive));
    expect_event(pair.active->channel, RDMA_CM_EVENT_DISCONNECTED, 0);
    assert_ok(rdma_disconnect(pair.active));
    expect_event(pair.passive->channel, RDMA_CM_EVENT_DISCONNECTED, 0);
    assert_int_equal(attributes_of(pair.active).qp_state, IBV_QPS_ERR);
    assert_ok(rdma_disconnect(pair.active));
    expect_event(pair.active->channel, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
    expect_event(pair.passive->channel, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
}

/* The synchronous interface: each call returns when its event has come. */
static void connect_synchronously_and_stay(int socket, void *unused)
{
    struct rdma_addrinfo hints = {.ai_port_space = RDMA_PS_TCP}, *found;
    struct ibv_qp_init_attr first = {.cap = {4, 4, 1, 1, 0}}, second = first;
    struct rdma_cm_id *id;
    char service[8];
    __be16 port;

    (void)unused;
    socket_receive(socket, &port, sizeof(port));
    snprintf(service, sizeof(service), "%u", ntohs(port));
    assert_ok(rdma_getaddrinfo(LOOPBACK, service, &hints, &found));
    assert_ok(rdma_create_ep(&id, found, NULL, &first));
    assert_fails(rdma_connect(id, NULL), ECONNREFUSED);
    rdma_destroy_ep(id);
    assert_ok(rdma_create_ep(&id, found, NULL, &second));
    assert_ok(rdma_connect(id, NULL));
    socket_barrier(socket);
    pause();
}

static void death_of_a_synchronous_peer_disconnects(void)
{
    struct child child = child_start(connect_synchronously_and_stay, NULL);
    struct rdma_cm_id *id;

    listener = make_id(NULL, RDMA_PS_TCP);
    assert_ok(rdma_listen(listener, 0));
    socket_send(child.socket, &(__be16){rdma_get_src_port(listener)}, sizeof(__be16));
    assert_ok(rdma_get_request(listener, &id));
    assert_ok(rdma_reject(own_id(id), NULL, 0));
    assert_ok(rdma_get_request(listener, &id));
    make_qp(own_id(id));
    assert_ok(rdma_accept(id, NULL));
    socket_barrier(child.socket);
    child_kill(child);
    expect_event(id->channel, RDMA_CM_EVENT_DISCONNECTED, 0);
}

static void start_resolving(struct rdma_cm_id *id)
{
    assert_ok(rdma_resolve_addr(id, NULL, address_of(LOOPBACK, 1), RESOLVE_MS));
}

static void channel_is_readable_only_while_an_event_waits(void)
{
    struct rdma_event_channel *channel = make_channel();
    struct rdma_cm_id *ids[3];
    struct epoll_event ready = {.events = EPOLLIN};
    struct rdma_cm_event *event;
    int poller = epoll_create1(0);

    assert_ok(epoll_ctl(poller, EPOLL_CTL_ADD, channel->fd, &ready));
    assert_ok(fcntl(channel->fd, F_SETFL, O_NONBLOCK));
    assert_fails(rdma_get_cm_event(channel, &event), EAGAIN);
    for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
        ids[i] = make_id(channel, RDMA_PS_TCP);
        assert_int_equal(epoll_wait(poller, &ready, 1, 0), i > 0);
        start_resolving(ids[i]);
    }
    release(ids[0]);
    assert_ptr_equal(expect_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0).event.id, ids[1]);
    assert_int_equal(epoll_wait(poller, &ready, 1, 0), 1);
    release(ids[2]);
    assert_int_equal(epoll_wait(poller, &ready, 1, 0), 0);
    assert_fails(rdma_get_cm_event(channel, &event), EAGAIN);
}

static void every_event_gives_an_edge(void)
{
    struct rdma_event_channel *channel = make_channel();
    struct epoll_event ready = {.events = EPOLLIN | EPOLLET};
    const int count = 300; /* More than the socket could hold tokens for. */
    int poller = epoll_create1(0);

    assert_ok(epoll_ctl(poller, EPOLL_CTL_ADD, channel->fd, &ready));
    for (int i = 0; i < count; i++) {
        start_resolving(make_id(channel, RDMA_PS_TCP));
        assert_int_equal(epoll_wait(poller, &ready, 1, 0), 1);
        assert_int_equal(epoll_wait(poller, &ready, 1, 0), 0);
    }
    for (int i = 0; i < count; i++)
        expect_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    assert_false(has_event(channel));
}

static void every_request_gives_the_listener_an_edge(void)
{
    struct rdma_cm_id *callers[] = {new_caller(), new_caller(), new_caller()};
    struct epoll_event ready = {.events = EPOLLIN | EPOLLET};
    int poller = epoll_create1(0);

    assert_ok(epoll_ctl(poller, EPOLL_CTL_ADD, listener->channel->fd, &ready));
    for (size_t i = 0; i < ARRAY_SIZE(callers); i++) {
        assert_ok(rdma_connect(callers[i], &without_qp));
        assert_int_equal(epoll_wait(poller, &ready, 1, 0), 1);
    }
    for (size_t i = 0; i < ARRAY_SIZE(callers); i++)
        expect_request();
    assert_false(has_event(listener->channel));
}

static void migrated_id_takes_its_events_along(void)
{
    struct rdma_event_channel *to = make_channel();
    struct rdma_cm_id *caller = new_caller();
    struct rdma_event_channel *from = listener->channel;

    assert_ok(rdma_connect(caller, &without_qp));
    assert_true(has_event(from));
    assert_ok(rdma_migrate_id(listener, to));
    assert_false(has_event(from));
    assert_ok(rdma_accept(expect_request().event.id, &without_qp));
    expect_event(caller->channel, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
}

#define WAITERS 4
#define EVENTS_EACH 50

static void take_events(void *channel)
{
    for (int i = 0; i < EVENTS_EACH; i++) {
        struct rdma_cm_event *event;

        assert_ok(rdma_get_cm_event(channel, &event));
        assert_int_equal(event->event, RDMA_CM_EVENT_ADDR_RESOLVED);
        assert_ok(rdma_ack_cm_event(event));
    }
}

static void threads_share_a_channel(void)
{
    struct rdma_event_channel *channel = make_channel();
    pthread_t threads[WAITERS];

    for (int i = 0; i < WAITERS; i++)
        threads[i] = thread_start(take_events, channel);
    for (int i = 0; i < WAITERS * EVENTS_EACH; i++)
        start_resolving(make_id(channel, RDMA_PS_TCP));
    for (int i = 0; i < WAITERS; i++)
        thread_join(threads[i]);
    assert_false(has_event(channel));
}

static void ignore(int number)
{
    (void)number;
}

static void signal_interrupts_the_wait(void)
{
    struct rdma_event_channel *channel = make_channel();
    struct itimerspec often = {.it_interval.tv_nsec = MILLISECOND, .it_value.tv_nsec = MILLISECOND};
    struct sigevent how = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    struct rdma_cm_event *event;
    timer_t timer;

    assert_ok(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL));
    assert_ok(timer_create(CLOCK_MONOTONIC, &how, &timer));
    assert_ok(timer_settime(timer, 0, &often, NULL));
    assert_fails(rdma_get_cm_event(channel, &event), EINTR);
    for (int i = 0; i < 100; i++) /* No other command is interrupted. */
        start_resolving(make_id(channel, RDMA_PS_TCP));
    assert_ok(timer_delete(timer));
}

static void closed_channels_number_is_an_ordinary_one_again(void)
{
    struct rdma_event_channel *channel = make_channel();
    int fd = channel->fd, pair[2];
    char text[16];

    assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    release(channel);
    assert_int_equal(dup2(pair[0], fd), fd);
    assert_int_equal(write(fd, "just some words", sizeof(text)), sizeof(text));
    assert_int_equal(read(pair[1], text, sizeof(text)), sizeof(text));
    assert_string_equal(text, "just some words");
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(parameters_and_options_reach_both_qps),
        TEST(private_data_goes_both_ways_up_to_its_limit),
        TEST(refusals_reach_the_caller),
        TEST(withdrawn_request_cannot_be_accepted),
        TEST(request_beyond_the_backlog_waits_for_room),
        TEST(backlog_holds_more_requests_than_the_default),
        TEST(listener_may_be_a_little_late),
        TEST(disconnect_is_seen_at_both_ends),
        TEST(death_of_a_synchronous_peer_disconnects),
        TEST(channel_is_readable_only_while_an_event_waits),
        TEST(every_event_gives_an_edge),
        TEST(every_request_gives_the_listener_an_edge),
        TEST(migrated_id_takes_its_events_along),
        TEST(threads_share_a_channel),
        TEST(signal_interrupts_the_wait),
        TEST(closed_channels_number_is_an_ordinary_one_again),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
