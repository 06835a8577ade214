/*
 * Clients of one daemon in several network namespaces, which namespaces.sh creates. A channel
 * belongs to the namespace in which it was opened, so one process can act as every client. The
 * prefix of a test's name says which of the script's topologies it needs.
 */
#include <fcntl.h>
#include <linux/netlink.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cm/ids.h"
#include "ipc/client.h"
#include "params/tenant_spec.h"

#define PORT htons(7000)

struct family {
    const char *any, *loopback, *a, *b, *daemon;
};

static const struct family families[] = {
    {"0.0.0.0", "127.0.0.1", "192.0.2.1", "192.0.2.2", "192.0.2.254"},
    {"::", "::1", "2001:db8::1", "2001:db8::2", "2001:db8::fe"},
};
static const struct family *const ipv4 = families, *const end = families + ARRAY_SIZE(families);

static void enter(const char *host)
{
    char path[PATH_MAX], pid[16] = "";

    snprintf(path, sizeof(path), "%s/%s.pid", getenv("HOSTS"), host);

    FILE *file = fopen(path, "re");
    assert_true(file && fscanf(file, "%15s", pid) == 1);
    fclose(file);
    snprintf(path, sizeof(path), "/proc/%s/ns/net", pid);

    int netns = open(path, O_RDONLY | O_CLOEXEC);
    assert_ok(setns(netns, CLONE_NEWNET));
    close(netns);
}

static struct rdma_cm_id *id_in(const char *host, enum rdma_port_space space)
{
    enter(host);
    return make_id(make_channel(), space);
}

static struct rdma_cm_id *listen_in(const char *host, const char *ip, enum rdma_port_space space)
{
    struct rdma_cm_id *id = id_in(host, space);

    assert_ok(rdma_bind_addr(id, address_of(ip, PORT)));
    assert_ok(rdma_listen(id, 0));
    return id;
}

static struct rdma_cm_id *call_from(const char *host, const char *ip, enum rdma_port_space space)
{
    enter(host);
    return make_caller(ip, PORT, space);
}

static struct connection expect_connection(const char *host, const char *ip,
                                           struct rdma_cm_id *listener)
{
    struct connection pair = establish(call_from(host, ip, RDMA_PS_TCP), listener);

    expect_delivery(pair.active, pair.passive, NULL);
    assert_address(rdma_get_local_addr(pair.passive), ip, PORT);
    return pair;
}

static void expect_unreachable(const char *host, const char *ip)
{
    struct rdma_cm_id *id = id_in(host, RDMA_PS_TCP);

    assert_ok(rdma_resolve_addr(id, NULL, address_of(ip, PORT), RESOLVE_MS));
    expect_event(id->channel, RDMA_CM_EVENT_ADDR_ERROR, -EHOSTUNREACH);
}

static void expect_no_listener(const char *host, const char *ip, enum rdma_port_space space)
{
    struct rdma_cm_id *caller = call_from(host, ip, space);

    assert_ok(rdma_connect(caller, &(struct rdma_conn_param){.qp_num = 7}));
    if (space == RDMA_PS_TCP)
        expect_event(caller->channel, RDMA_CM_EVENT_REJECTED, 8);
    else
        expect_event(caller->channel, RDMA_CM_EVENT_UNREACHABLE, 1);
}

static void alone_each_has_its_own_ports_and_loopback(void)
{
    static const char *const hosts[] = {"none", "other", "daemon"};
    struct rdma_cm_id *listeners[ARRAY_SIZE(hosts)];

    for (size_t i = 0; i < ARRAY_SIZE(hosts); i++)
        listeners[i] = listen_in(hosts[i], "::", RDMA_PS_TCP);
    for (size_t i = 0; i < ARRAY_SIZE(hosts); i++) {
        for (const struct family *family = families; family < end; family++)
            expect_connection(hosts[i], family->loopback, listeners[i]);
        expect_connection(hosts[i], "127.0.0.2", listeners[i]);
        assert_fails(rdma_bind_addr(id_in(hosts[i], RDMA_PS_TCP), address_of("127.0.0.1", PORT)),
                     EADDRINUSE);
    }
}

static void alone_loopback_reaches_no_other_namespace(void)
{
    listen_in("other", "::", RDMA_PS_TCP);
    listen_in("daemon", "::", RDMA_PS_TCP);
    listen_in("other", "::", RDMA_PS_UDP);
    expect_no_listener("none", "127.0.0.1", RDMA_PS_TCP);
    expect_no_listener("none", "::", RDMA_PS_TCP);
    expect_no_listener("daemon", "::1", RDMA_PS_UDP);
}

/* The daemon assigns ephemeral ports in sequence, and would skip `next` if it counted as in use. */
static void alone_ephemeral_port_may_be_in_use_elsewhere(void)
{
    struct rdma_cm_id *first = id_in("none", RDMA_PS_TCP), *second = id_in("none", RDMA_PS_TCP);

    assert_ok(rdma_bind_addr(first, address_of("0.0.0.0", 0)));

    __be16 next = htons(ntohs(rdma_get_src_port(first)) + 1);
    assert_ok(rdma_bind_addr(id_in("other", RDMA_PS_TCP), address_of("0.0.0.0", next)));
    assert_ok(rdma_bind_addr(second, address_of("0.0.0.0", 0)));
    assert_int_equal(rdma_get_src_port(second), next);
}

static void alone_id_stays_in_its_namespace(void)
{
    struct rdma_cm_id *id = listen_in("none", "::", RDMA_PS_TCP);
    struct rdma_event_channel *home = id->channel;

    assert_ok(rdma_migrate_id(id, make_channel()));
    assert_ok(rdma_migrate_id(id, home));
    enter("other");
    assert_fails(rdma_migrate_id(id, make_channel()), ENOENT);
}

static void try_to_take(int socket, void *id)
{
    (void)socket;
    assert_fails(rdma_migrate_id(id, make_channel()), ENOENT);
}

static void try_to_take_from_container(int socket, void *id)
{
    (void)socket;
    assert_ok(unshare(CLONE_NEWPID));
    child_join(child_start(try_to_take, id));
}

static void alone_id_cannot_be_taken_by_a_container_with_the_same_network(void)
{
    child_join(child_start(try_to_take_from_container, listen_in("none", "::", RDMA_PS_TCP)));
}

static int open_cm_with(const struct descriptors *sockets)
{
    struct tenant_spec spec;
    struct reason reason;
    struct reply reply;
    int daemon = client_connect(&reason);

    assert_int_equal(tenant_spec_import(&spec, &reason), 0);
    assert_int_equal(client_join(daemon, &spec, &reason), 0);

    int error =
        client_call(daemon, &(struct request){.type = REQUEST_OPEN_CM}, sockets, &reply, NULL);
    close(daemon);
    return error;
}

static void alone_sockets_of_another_namespace_are_refused(void)
{
    enter("other");

    int their_netlink = socket(AF_NETLINK, SOCK_DGRAM, NETLINK_ROUTE);
    int their_udp = socket(AF_INET, SOCK_DGRAM, 0);
    enter("none");

    int netlink = socket(AF_NETLINK, SOCK_DGRAM, NETLINK_ROUTE),
        udp = socket(AF_INET, SOCK_DGRAM, 0);
    int tcp = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(open_cm_with(&(struct descriptors){{their_netlink, udp}, 2}), -EPERM);
    assert_int_equal(open_cm_with(&(struct descriptors){{netlink, their_udp}, 2}), -EPERM);
    assert_int_equal(open_cm_with(&(struct descriptors){{netlink, tcp}, 2}), -EPERM);
    assert_int_equal(open_cm_with(&(struct descriptors){{udp, udp}, 2}), -EPERM);
    assert_int_equal(open_cm_with(&(struct descriptors){{netlink}, 1}), -EMFILE);
    assert_int_equal(open_cm_with(NULL), 0);
    assert_int_equal(open_cm_with(&(struct descriptors){{netlink, udp}, 2}), 0);
}

static void expect_caller(struct connection pair, const char *own_ip, const char *seen_ip)
{
    assert_address(rdma_get_local_addr(pair.active), own_ip, rdma_get_src_port(pair.active));
    assert_address(rdma_get_peer_addr(pair.passive), seen_ip, rdma_get_src_port(pair.active));
}

static void joined_namespaces_connect_by_their_addresses(void)
{
    struct rdma_cm_id *at_daemon = listen_in("daemon", "::", RDMA_PS_TCP);

    for (const struct family *family = families; family < end; family++) {
        struct rdma_cm_id *at_b = listen_in("b", family->b, RDMA_PS_TCP);

        expect_caller(expect_connection("a", family->b, at_b), family->a, family->a);
        expect_caller(expect_connection("daemon", family->b, at_b), family->daemon, family->daemon);
        expect_caller(expect_connection("a", family->daemon, at_daemon), family->a, family->a);
        expect_caller(expect_connection("b", family->b, at_b), family->b, family->b);
    }
}

static void joined_namespaces_find_datagram_services(void)
{
    struct rdma_cm_id *listener = listen_in("b", "::", RDMA_PS_UDP);

    for (const struct family *family = families; family < end; family++) {
        struct rdma_cm_id *caller = call_from("a", family->b, RDMA_PS_UDP);

        make_qp(caller);
        assert_ok(rdma_connect(caller, NULL));

        struct acked_event request =
            expect_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
        make_qp(request.event.id);
        assert_ok(rdma_accept(request.event.id, NULL));

        struct acked_event reply = expect_event(caller->channel, RDMA_CM_EVENT_ESTABLISHED, 0);
        expect_delivery(caller, request.event.id, &reply.event.param.ud);
    }
}

static void joined_link_local_address_has_each_ends_scope(void)
{
    struct rdma_cm_id *listener = listen_in("daemon", "::", RDMA_PS_TCP);
    uint32_t bridge = if_nametoindex("switch");
    struct rdma_cm_id *caller = id_in("a", RDMA_PS_TCP);
    struct sockaddr_in6 *to = (struct sockaddr_in6 *)address_of("fe80::fe", PORT);

    to->sin6_scope_id = if_nametoindex("eth0");
    assert_ok(rdma_resolve_addr(caller, NULL, (struct sockaddr *)to, RESOLVE_MS));
    expect_event(caller->channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    assert_ok(rdma_resolve_route(caller, RESOLVE_MS));
    expect_event(caller->channel, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
    assert_int_equal(establish(caller, listener).passive->route.addr.dst_sin6.sin6_scope_id,
                     bridge);
}

static void joined_source_is_of_the_callers_namespace(void)
{
    struct rdma_cm_id *listener = listen_in("b", ipv4->any, RDMA_PS_TCP);
    struct rdma_cm_id *caller = id_in("a", RDMA_PS_TCP), *stuck = id_in("a", RDMA_PS_TCP);

    for (const struct family *family = families; family < end; family++) {
        assert_fails(rdma_bind_addr(caller, address_of(family->b, 0)), EADDRNOTAVAIL);
        assert_fails(rdma_bind_addr(caller, address_of(family->daemon, 0)), EADDRNOTAVAIL);
    }
    assert_ok(rdma_bind_addr(caller, address_of("192.0.2.101", 0)));
    assert_ok(rdma_resolve_addr(caller, NULL, address_of(ipv4->b, PORT), RESOLVE_MS));
    expect_event(caller->channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    assert_ok(rdma_resolve_route(caller, RESOLVE_MS));
    expect_event(caller->channel, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
    expect_caller(establish(caller, listener), "192.0.2.101", "192.0.2.101");

    assert_ok(rdma_resolve_addr(stuck, address_of(ipv4->loopback, 0), address_of(ipv4->b, PORT),
                                RESOLVE_MS));
    expect_event(stuck->channel, RDMA_CM_EVENT_ADDR_ERROR, -EHOSTUNREACH);
}

static void joined_only_the_namespace_that_was_called_answers(void)
{
    listen_in("a", "::", RDMA_PS_TCP);
    listen_in("daemon", "::", RDMA_PS_TCP);
    listen_in("b", ipv4->loopback, RDMA_PS_TCP);
    expect_no_listener("a", ipv4->b, RDMA_PS_TCP);
    for (const struct family *family = families; family < end; family++) {
        expect_unreachable("none", family->b);
        expect_unreachable("none", family->daemon);
    }
}

/* `impostor` has b's addresses and the daemon's, and a route to a's, on a link to nowhere. */
static void joined_address_that_is_not_routed_takes_nothing(void)
{
    struct rdma_cm_id *impostor = listen_in("impostor", "::", RDMA_PS_TCP);
    struct rdma_cm_id *at_b = listen_in("b", "::", RDMA_PS_TCP);
    struct rdma_cm_id *at_daemon = listen_in("daemon", "::", RDMA_PS_TCP);

    for (const struct family *family = families; family < end; family++) {
        expect_connection("a", family->b, at_b);
        expect_connection("a", family->daemon, at_daemon);
        expect_connection("impostor", family->b, impostor);
    }
    listen_in("a", "::", RDMA_PS_TCP);
    expect_unreachable("impostor", ipv4->a);
}

/* `routed` is behind the daemon's namespace. It has a route to a and b, and only a has one back. */
static void joined_route_must_lead_both_ways(void)
{
    struct rdma_cm_id *at_a = listen_in("a", ipv4->any, RDMA_PS_TCP);

    listen_in("b", ipv4->any, RDMA_PS_TCP);
    expect_caller(expect_connection("routed", ipv4->a, at_a), "198.51.100.2", "198.51.100.2");
    expect_unreachable("routed", ipv4->b);
}

/* `b` and `twin` both have this address, and `a` sends packets for it as Ethernet broadcasts. */
static void joined_address_that_leads_to_two_leads_to_neither(void)
{
    struct rdma_cm_id *at_b = listen_in("b", ipv4->any, RDMA_PS_TCP);

    expect_connection("a", "192.0.2.102", at_b);
    listen_in("twin", ipv4->any, RDMA_PS_TCP);
    expect_unreachable("a", "192.0.2.102");
}

static void call_b(void *argument)
{
    (void)argument;
    for (int i = 0; i < 20; i++)
        call_from("a", ipv4->b, RDMA_PS_TCP);
}

static void joined_callers_resolve_at_once(void)
{
    pthread_t threads[4];

    listen_in("b", ipv4->any, RDMA_PS_TCP);
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        threads[i] = thread_start(call_b, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        thread_join(threads[i]);
}

/* The daemon has its address on the switch, and `a` has another daemon, which refuses calls. */
static void wired_address_of_another_host_is_not_sought_in_others_namespaces(void)
{
    listen_in("a", ipv4->any, RDMA_PS_TCP);
    setenv(ACCOUNT_VARIABLE, "another", true);
    expect_no_listener("daemon", ipv4->a, RDMA_PS_TCP);
}

static void wired_namespaces_of_one_owner_connect_on_any_network(void)
{
    expect_connection("daemon", ipv4->b, listen_in("b", ipv4->any, RDMA_PS_TCP));
    expect_connection("b", ipv4->daemon, listen_in("daemon", ipv4->any, RDMA_PS_TCP));
}

static void wired_namespaces_behind_the_daemon_connect_across_accounts(void)
{
    struct rdma_cm_id *listener = listen_in("routed", ipv4->any, RDMA_PS_TCP);

    setenv(ACCOUNT_VARIABLE, "another", true);
    expect_connection("daemon", "198.51.100.2", listener);
}

static void wired_calls_leave_only_from_namespaces_that_have_a_way(void)
{
    expect_no_listener("routed", ipv4->a, RDMA_PS_TCP);
    expect_unreachable("routed", "203.0.113.1");
    expect_unreachable("none", ipv4->a);
    expect_unreachable("impostor", ipv4->a);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(alone_each_has_its_own_ports_and_loopback),
        TEST(alone_loopback_reaches_no_other_namespace),
        TEST(alone_ephemeral_port_may_be_in_use_elsewhere),
        TEST(alone_id_stays_in_its_namespace),
        TEST(alone_id_cannot_be_taken_by_a_container_with_the_same_network),
        TEST(alone_sockets_of_another_namespace_are_refused),
        TEST(joined_namespaces_connect_by_their_addresses),
        TEST(joined_namespaces_find_datagram_services),
        TEST(joined_link_local_address_has_each_ends_scope),
        TEST(joined_source_is_of_the_callers_namespace),
        TEST(joined_only_the_namespace_that_was_called_answers),
        TEST(joined_address_that_is_not_routed_takes_nothing),
        TEST(joined_route_must_lead_both_ways),
        TEST(joined_address_that_leads_to_two_leads_to_neither),
        TEST(joined_callers_resolve_at_once),
        TEST(wired_address_of_another_host_is_not_sought_in_others_namespaces),
        TEST(wired_namespaces_of_one_owner_connect_on_any_network),
        TEST(wired_namespaces_behind_the_daemon_connect_across_accounts),
        TEST(wired_calls_leave_only_from_namespaces_that_have_a_way),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
