/*
 * Broadcast and multicast on UD, with and without service nodes. A, B and C have an endpoint in
 * each of two networks with the same addresses. S and T are the service nodes.
 */
#include <stdio.h>

#include "host/nic/control/ud_verbs.h"
#include "host/nic/link/tunnel.h"
#include "overlay_setup.h"
#include "program.h"
#include "unit/unit.h"

#define GROUP 0xef010203
#define SETTLE_NS (4500 * MILLISECOND)
#define BOTH_NODES "'s', 't'"

enum {
    A,
    B,
    C,
    S,
    T,
    HOSTS
};
enum {
    RED,
    BLUE,
    NETWORKS
};

static struct program programs[NETWORKS][S];
static struct test_qp qps[NETWORKS][S];
static uint32_t copies[HOSTS][HOSTS]; /* The datagrams that each host has sent to each host. */
static uint64_t announced_ns;

static bool count_copy(const struct host *from, const struct address_vector *av,
                       const uint8_t *bytes, uint32_t size)
{
    uint32_t end = size - TUNNEL_TRAILER_BYTES;
    uint32_t start = vxlan_read(bytes, end, &(uint32_t){0}, &(struct ip_fields){0});
    struct packet packet;

    if (start && packet_read(&packet, bytes + start, end - start) && packet.qpn == MULTICAST_QPN)
        copies[from - network.hosts][av->peer.raw[15] - 1]++;
    return false;
}

/* Both networks prefer the first node. `red_a` is the host of red's first endpoint. */
static void install(int host, const char *nodes, const char *replication, char red_a)
{
    char text[2048];

    snprintf(text, sizeof(text),
             "{'version': 1, 'hosts': {'a': '192.0.2.1', 'b': '192.0.2.2', 'c': '192.0.2.3', "
             "'s': '192.0.2.4', 't': '192.0.2.5'}, 'service_nodes': [%s], 'networks': ["
             "{'name': 'red', 'id': 1, 'replication': '%s', 'endpoints': ["
             "{'name': '0a', 'host': '%c', 'address': '10.0.0.1', 'account': 'ann'},"
             "{'name': '0b', 'host': 'b', 'address': '10.0.0.2', 'account': 'ann'},"
             "{'name': '0c', 'host': 'c', 'address': '10.0.0.3', 'account': 'ann'}]},"
             "{'name': 'blue', 'id': 3, 'replication': '%s', 'endpoints': ["
             "{'name': '1a', 'host': 'a', 'address': '10.0.0.1', 'account': 'bob'},"
             "{'name': '1b', 'host': 'b', 'address': '10.0.0.2', 'account': 'bob'},"
             "{'name': '1c', 'host': 'c', 'address': '10.0.0.3', 'account': 'bob'}]}]}",
             nodes, replication, red_a, replication);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    overlay_setup_install(&network.hosts[host], text, "secret");
}

/* Repeats the announcements, as the net agent does. */
static void pass_time(uint64_t time_ns)
{
    for (uint64_t end_ns = network.now_ns + time_ns; network.now_ns < end_ns;) {
        if (network.now_ns - announced_ns >= REMOTE_MEMBERS_REFRESH_NS) {
            announced_ns = network.now_ns;
            for (int host = A; host < S; host++)
                ud_verbs_announce_groups(network.hosts[host].nic);
        }
        network_tick(min_u64(end_ns - network.now_ns, 10 * MILLISECOND));
    }
}

static void open_member(int color, int host)
{
    struct vport vport = {.account = "ann"};
    struct test_qp *qp = &qps[color][host];

    if (color == BLUE)
        memcpy(vport.account, "bob", sizeof("bob"));
    assert_int_equal(tunnel_attach_vport(&vport, &network.hosts[host].nic->overlay,
                                         (char[]){(char)('0' + color), (char)('a' + host), 0},
                                         &(struct reason){0}),
                     0);
    program_open_at(&programs[color][host], &network.hosts[host], vport, 0);
    test_qp_create(qp, &programs[color][host], IBV_QPT_UD);
    test_qp_connect(qp, qp, test_qp_default_attributes());
    for (int i = 0; i < QUEUE_DEPTH; i++)
        test_qp_post_receive(qp, 0, 64 * KIB);
}

static void attach(int color, int host, uint32_t group)
{
    struct request request = {.type = REQUEST_ATTACH_GROUP,
                              .handle = qps[color][host].handle,
                              .group = gid_from_ipv4(htonl(group))};

    assert_int_equal(program_try_verb(&programs[color][host], request, -1).error, 0);
}

static void open_hosts(const char *replication)
{
    network_open(1, HOSTS, false);
    network.payload_filter = count_copy;
    announced_ns = 0;
    for (int host = A; host < HOSTS; host++)
        install(host, BOTH_NODES, replication, 'a');
    for (int host = A; host < S; host++) {
        for (int color = RED; color < NETWORKS; color++) {
            open_member(color, host);
            attach(color, host, GROUP);
        }
    }
    pass_time(SETTLE_NS);
}

static int close_hosts(void **state)
{
    (void)state;
    for (int host = A; host < HOSTS; host++) {
        for (int color = RED; host < S && color < NETWORKS; color++)
            program_close(&programs[color][host]);
        overlay_setup_remove(&network.hosts[host]);
    }
    network_close();
    return 0;
}

static const struct link_counters *counters(int host)
{
    return &network.hosts[host].nic->links[0]->counters;
}

static void post(int color, int host, uint32_t group)
{
    struct program destination = {.vport = {gid_from_ipv4(htonl(group)), .network = 1}};
    struct test_qp *qp = &qps[color][host];

    while (test_qp_poll_send(qp))
        continue;
    if (test_qp_has_room(qp))
        test_qp_post_send(qp, &(struct test_qp){&destination, .number = MULTICAST_QPN},
                          (struct work){IBV_WR_SEND, .size = 1000});
}

/* Returns how many datagrams the member has received since the last call. */
static uint32_t count_received(int color, int host)
{
    uint32_t count = 0;

    for (; test_qp_poll_receive(&qps[color][host]); count++)
        test_qp_post_receive(&qps[color][host], 0, 64 * KIB);
    return count;
}

/* Sends one red datagram from A. Returns what A, B and C have received, as three digits. */
static uint32_t send_one(uint32_t group)
{
    memset(copies, 0, sizeof(copies));
    post(RED, A, group);
    pass_time(MILLISECOND);
    for (int host = A; host < S; host++)
        assert_int_equal(count_received(BLUE, host), 0);
    return 100 * count_received(RED, A) + 10 * count_received(RED, B) + count_received(RED, C);
}

static uint32_t copies_from(int host)
{
    uint32_t count = 0;

    for (int to = A; to < HOSTS; to++)
        count += copies[host][to];
    return count;
}

static void small_network_is_replicated_by_the_sender(void **state)
{
    (void)state;
    open_hosts("auto");
    assert_int_equal(send_one(GROUP), 111);
    assert_int_equal(copies_from(A), 2);
    assert_int_equal(copies[A][S] + copies[A][T], 0);
}

static void sender_transmits_one_copy_to_a_service_node(void **state)
{
    (void)state;
    open_hosts("service_nodes");
    assert_int_equal(send_one(GROUP), 111);
    assert_int_equal(copies_from(A), 1);
    assert_int_equal(copies_from(S), 2);
    assert_int_equal(copies_from(T) + copies_from(B) + copies_from(C), 0);
    assert_int_equal(counters(S)->replicated_packets, 2);

    attach(RED, C, GROUP + 1);
    pass_time(MILLISECOND);
    assert_int_equal(send_one(GROUP + 1), 1);
    assert_int_equal(copies_from(S), 1);
}

static void broadcast_reaches_every_host_and_only_attached_qps(void **state)
{
    (void)state;
    open_hosts("service_nodes");
    attach(RED, B, INADDR_BROADCAST);
    attach(BLUE, C, INADDR_BROADCAST);
    assert_int_equal(send_one(INADDR_BROADCAST), 10);
    assert_int_equal(copies_from(A), 1);
    assert_int_equal(copies[S][B] * copies[S][C], 1);
}

/* Sends for five seconds, and returns for how long datagrams were lost. None may arrive twice. */
static uint64_t measure_outage_ns(void)
{
    uint64_t lost_ns = 0;

    for (int i = 0; i < 100; i++) {
        uint32_t received = send_one(GROUP);

        assert_true(received == 111 || received == 100);
        lost_ns += received == 111 ? 0 : 50 * MILLISECOND;
        pass_time(49 * MILLISECOND);
    }
    return lost_ns;
}

static void another_node_and_then_the_sender_takes_over(void **state)
{
    (void)state;
    open_hosts("service_nodes");
    network.hosts[S].is_unplugged = true;
    assert_in_range(measure_outage_ns(), 500 * MILLISECOND, 1300 * MILLISECOND);
    assert_int_equal(copies[A][T], 1);
    network.hosts[T].is_unplugged = true;
    assert_in_range(measure_outage_ns(), 500 * MILLISECOND, 1300 * MILLISECOND);
    assert_int_equal(copies[A][B] * copies[A][C], 1);

    /* The node has forgotten the members by now, and must not be used before it knows them. */
    network.hosts[S].is_unplugged = false;
    assert_int_equal(measure_outage_ns(), 0);
    assert_int_equal(copies[A][S], 1);
}

static void change_of_replication_loses_nothing(void **state)
{
    (void)state;
    open_hosts("service_nodes");
    pass_time(2 * SETTLE_NS);
    for (int host = A; host < HOSTS; host++)
        install(host, BOTH_NODES, "sender", 'a');
    assert_int_equal(measure_outage_ns(), 0);
    for (int host = A; host < HOSTS; host++)
        install(host, BOTH_NODES, "service_nodes", 'a');
    assert_int_equal(measure_outage_ns(), 0);
    assert_int_equal(copies_from(A), 1);
}

static void node_checks_the_source_and_receiver_checks_the_node(void **state)
{
    (void)state;
    open_hosts("service_nodes");
    install(S, BOTH_NODES, "service_nodes", 'c');
    assert_int_equal(send_one(GROUP), 100);
    assert_int_equal(counters(S)->forged_packets, 1);

    /* Only A and B take B for a service node. */
    install(A, "'b'", "service_nodes", 'a');
    install(B, "'b'", "service_nodes", 'a');
    pass_time(SECOND);
    assert_int_equal(send_one(GROUP), 110);
    assert_int_equal(copies[B][C], 1);
    assert_int_equal(counters(C)->forged_packets, 1);
}

/* S and T each take the other for the only service node. */
static void nodes_that_disagree_make_no_loop(void **state)
{
    (void)state;
    open_hosts("service_nodes");
    install(S, "'t'", "service_nodes", 's');
    install(T, "'s'", "service_nodes", 't');
    assert_int_equal(send_one(GROUP), 100);
    assert_int_equal(copies_from(S) + copies_from(T), 0);
}

static void flood_of_one_account_costs_another_nothing(void **state)
{
    const uint32_t rounds = 20;

    (void)state;
    open_hosts("service_nodes");
    network.hosts[S].out.rate_bps = 100000000;
    network.hosts[A].out.rate_bps = 500000000;
    for (uint32_t round = 0; round < rounds; round++) {
        post(BLUE, B, GROUP);
        for (uint64_t end_ns = network.now_ns + 10 * MILLISECOND; network.now_ns < end_ns;) {
            post(RED, A, GROUP);
            pass_time(15 * MICROSECOND);
        }
        /* Behind red's queue, the datagram would wait for 90 ms. */
        assert_int_equal(count_received(BLUE, C), 1);
    }
    assert_true(counters(S)->overflowed_packets > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(small_network_is_replicated_by_the_sender, close_hosts),
        cmocka_unit_test_teardown(sender_transmits_one_copy_to_a_service_node, close_hosts),
        cmocka_unit_test_teardown(broadcast_reaches_every_host_and_only_attached_qps, close_hosts),
        cmocka_unit_test_teardown(another_node_and_then_the_sender_takes_over, close_hosts),
        cmocka_unit_test_teardown(change_of_replication_loses_nothing, close_hosts),
        cmocka_unit_test_teardown(node_checks_the_source_and_receiver_checks_the_node, close_hosts),
        cmocka_unit_test_teardown(nodes_that_disagree_make_no_loop, close_hosts),
        cmocka_unit_test_teardown(flood_of_one_account_costs_another_nothing, close_hosts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
