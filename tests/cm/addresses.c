/* Binding and resolving addresses, and which listener gets a connection request. */
#include <ifaddrs.h>
#include <netdb.h>

#include "cm/ids.h"

#define LOOPBACK "127.0.0.1"

static void set_flag(struct rdma_cm_id *id, int option)
{
    assert_ok(rdma_set_option(id, RDMA_OPTION_ID, option, &(int){1}, sizeof(int)));
}

static void every_address_of_the_host_connects(void)
{
    struct rdma_cm_id *listener = make_listener("::", RDMA_PS_TCP);
    __be16 port = rdma_get_src_port(listener);
    struct ibv_context *device = device_open();
    struct ifaddrs *interfaces;
    int count = 0;

    assert_null(listener->verbs);
    assert_ok(getifaddrs(&interfaces));
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        char ip[NI_MAXHOST];

        if (!each->ifa_addr || getnameinfo(each->ifa_addr, sizeof(struct sockaddr_in6), ip,
                                           sizeof(ip), NULL, 0, NI_NUMERICHOST))
            continue;
        *strchrnul(ip, '%') = '\0';

        struct connection pair = establish(make_caller(ip, port, RDMA_PS_TCP), listener);
        assert_string_equal(pair.active->verbs->device->name, device->device->name);
        assert_address(rdma_get_local_addr(pair.passive), ip, port);
        assert_address(rdma_get_peer_addr(pair.passive), ip, rdma_get_src_port(pair.active));
        expect_delivery(pair.active, pair.passive, NULL);
        count++;
    }
    freeifaddrs(interfaces);
    assert_true(count > 0);
}

static void port_has_one_owner_in_each_space(void)
{
    struct rdma_cm_id *owner = make_listener(LOOPBACK, RDMA_PS_TCP);
    struct rdma_cm_id *other = make_id(owner->channel, RDMA_PS_TCP);
    __be16 port = rdma_get_src_port(owner);

    assert_non_null(owner->verbs);
    assert_int_not_equal(port, 0);
    assert_fails(rdma_bind_addr(owner, address_of(LOOPBACK, 0)), EINVAL);
    assert_fails(rdma_bind_addr(other, address_of(LOOPBACK, port)), EADDRINUSE);
    assert_fails(rdma_bind_addr(other, address_of("0.0.0.0", port)), EADDRINUSE);
    assert_fails(rdma_bind_addr(other, address_of("::", port)), EADDRINUSE);
    assert_ok(rdma_bind_addr(make_id(NULL, RDMA_PS_TCP), address_of("127.0.0.2", port)));
    assert_ok(rdma_bind_addr(make_id(NULL, RDMA_PS_UDP), address_of(LOOPBACK, port)));
    release(owner);
    assert_ok(rdma_bind_addr(other, address_of(LOOPBACK, port)));
}

static void reused_address_is_shared_until_one_listens(void)
{
    struct rdma_cm_id *first = make_id(NULL, RDMA_PS_TCP), *second = make_id(NULL, RDMA_PS_TCP);
    struct rdma_cm_id *third = make_id(NULL, RDMA_PS_TCP);

    set_flag(first, RDMA_OPTION_ID_REUSEADDR);
    set_flag(second, RDMA_OPTION_ID_REUSEADDR);
    set_flag(third, RDMA_OPTION_ID_REUSEADDR);
    assert_ok(rdma_bind_addr(first, address_of(LOOPBACK, 0)));
    assert_ok(rdma_bind_addr(second, rdma_get_local_addr(first)));
    assert_fails(rdma_listen(first, 0), EADDRINUSE);
    release(second);
    assert_ok(rdma_listen(first, 0));
    assert_fails(rdma_bind_addr(third, rdma_get_local_addr(first)), EADDRINUSE);
}

static void expect_nobody_at(const char *ip, __be16 port)
{
    struct rdma_cm_id *caller = make_caller(ip, port, RDMA_PS_TCP);

    assert_ok(rdma_connect(caller, &(struct rdma_conn_param){.qp_num = 7}));
    expect_event(caller->channel, RDMA_CM_EVENT_REJECTED, 8);
}

static void listener_takes_only_its_own_address(void)
{
    struct rdma_cm_id *listener = make_id(make_channel(), RDMA_PS_TCP);

    set_flag(listener, RDMA_OPTION_ID_AFONLY);
    assert_ok(rdma_bind_addr(listener, address_of("::", 0)));
    assert_ok(rdma_listen(listener, 0));
    expect_nobody_at(LOOPBACK, rdma_get_src_port(listener));
    assert_ok(rdma_bind_addr(make_id(NULL, RDMA_PS_TCP),
                             address_of("0.0.0.0", rdma_get_src_port(listener))));
    expect_nobody_at(LOOPBACK, rdma_get_src_port(listener)); /* Bound, but not listening. */
    expect_nobody_at(LOOPBACK, rdma_get_src_port(make_listener("127.0.0.2", RDMA_PS_TCP)));
    expect_nobody_at(LOOPBACK, rdma_get_src_port(make_listener(LOOPBACK, RDMA_PS_UDP)));
}

/* The daemon only compares these addresses with the host's addresses. It sends no packet. */
static void foreign_address_is_refused(void)
{
    struct rdma_cm_id *id = make_id(make_channel(), RDMA_PS_TCP);

    assert_fails(rdma_bind_addr(id, address_of("100::1", 0)), EADDRNOTAVAIL);
    assert_ok(rdma_resolve_addr(id, NULL, address_of("100::1", 1), RESOLVE_MS));
    expect_event(id->channel, RDMA_CM_EVENT_ADDR_ERROR, -EHOSTUNREACH);
    assert_fails(rdma_resolve_addr(id, NULL, address_of(LOOPBACK, 1), RESOLVE_MS), EINVAL);
}

static void steps_out_of_order_are_refused(void)
{
    struct rdma_cm_id *id = make_listener(LOOPBACK, RDMA_PS_TCP);
    struct rdma_conn_param parameters = {.qp_num = 7};

    assert_fails(rdma_resolve_route(id, RESOLVE_MS), EINVAL);
    assert_fails(rdma_connect(id, &parameters), EINVAL);
    assert_fails(rdma_accept(id, &parameters), EINVAL);
    assert_fails(rdma_reject(id, NULL, 0), EINVAL);
    assert_fails(rdma_disconnect(id), EINVAL);
    assert_fails(rdma_listen(make_caller(LOOPBACK, 1, RDMA_PS_TCP), 0), EINVAL);
    assert_fails(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(int){1}, 4), EINVAL);
    assert_fails(rdma_set_option(id, RDMA_OPTION_ID, 99, &(int){1}, 4), ENOSYS);
    assert_fails(rdma_create_id(id->channel, &id, NULL, (enum rdma_port_space)99), EINVAL);
}

static void datagram_service_is_found_or_refused(void)
{
    struct rdma_cm_id *listener = make_listener(LOOPBACK, RDMA_PS_UDP);
    __be16 port = rdma_get_src_port(listener);
    struct rdma_cm_id *caller = make_caller(LOOPBACK, port, RDMA_PS_UDP);
    struct rdma_conn_param parameters = {.private_data = "who", .private_data_len = 4};

    make_qp(caller);
    assert_ok(rdma_connect(caller, &parameters));

    struct acked_event request = expect_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    assert_string_equal((char *)request.private_data, "who");
    make_qp(request.event.id);
    parameters.private_data = "me!";
    assert_ok(rdma_accept(request.event.id, &parameters));

    struct acked_event reply = expect_event(caller->channel, RDMA_CM_EVENT_ESTABLISHED, 0);
    assert_string_equal((char *)reply.private_data, "me!");
    assert_int_equal(reply.event.param.ud.qkey, RDMA_UDP_QKEY);
    expect_delivery(caller, request.event.id, &reply.event.param.ud);

    caller = make_caller(LOOPBACK, port, RDMA_PS_UDP);
    assert_ok(rdma_connect(caller, &parameters));
    request = expect_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    assert_ok(rdma_reject(request.event.id, "no", 3));
    reply = expect_event(caller->channel, RDMA_CM_EVENT_UNREACHABLE, 2);
    assert_string_equal((char *)reply.private_data, "no");

    caller = make_caller("127.0.0.2", port, RDMA_PS_UDP);
    assert_ok(rdma_connect(caller, &parameters));
    expect_event(caller->channel, RDMA_CM_EVENT_UNREACHABLE, 1);
}

static void join_and_send(const char *group)
{
    struct rdma_cm_id *members[2];
    struct acked_event joined;

    for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
        members[i] = make_id(make_channel(), RDMA_PS_UDP);
        assert_fails(rdma_join_multicast(members[i], address_of(group, 0), NULL), EINVAL);
        assert_ok(rdma_resolve_addr(members[i], NULL, address_of(group, 0), RESOLVE_MS));
        expect_event(members[i]->channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
        make_qp(members[i]);
        assert_fails(rdma_join_multicast(members[i], address_of(LOOPBACK, 0), NULL), EINVAL);
        assert_ok(rdma_join_multicast(members[i], address_of(group, 0), members));
        joined = expect_event(members[i]->channel, RDMA_CM_EVENT_MULTICAST_JOIN, 0);
        assert_ptr_equal(joined.event.param.ud.private_data, members);
    }
    expect_delivery(members[1], members[0], &joined.event.param.ud);
    for (size_t i = 0; i < ARRAY_SIZE(members); i++)
        assert_ok(rdma_leave_multicast(members[i], address_of(group, 0)));
}

static void groups_are_joined_and_left(void)
{
    struct rdma_cm_id *id = make_id(make_channel(), RDMA_PS_UDP);

    join_and_send("239.1.2.3");
    join_and_send("ff05::123");
    assert_ok(rdma_bind_addr(id, address_of(LOOPBACK, 0)));
    assert_ok(rdma_join_multicast(id, address_of("239.1.2.3", 0), NULL));
    assert_true(has_event(id->channel));
    assert_ok(rdma_leave_multicast(id, address_of("239.1.2.3", 0)));
    assert_false(has_event(id->channel));
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(every_address_of_the_host_connects),
        TEST(port_has_one_owner_in_each_space),
        TEST(reused_address_is_shared_until_one_listens),
        TEST(listener_takes_only_its_own_address),
        TEST(foreign_address_is_refused),
        TEST(steps_out_of_order_are_refused),
        TEST(datagram_service_is_found_or_refused),
        TEST(groups_are_joined_and_left),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
