/*
 * Tunnels between engines, against an attacker who records, changes and sends packets from any
 * address. The traffic is UD, because UD would deliver every duplicate that a tunnel admitted.
 */
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/nic/link/tunnel.h"
#include "overlay_setup.h"
#include "program.h"
#include "roce/icrc.h"
#include "unit/unit.h"

#define SECRET "the site's secret"
#define MOST_RECORDS 256
#define MESSAGE_BYTES 100

/* A, B and C run daemons. The endpoint of D has no account. */
enum {
    A,
    B,
    C,
    D,
    HOSTS
};

struct recording {
    int from, to;
    uint32_t size;
    uint8_t bytes[256];
};

static struct program programs[D];
static struct test_qp qps[D];
static struct recording records[MOST_RECORDS];
static uint32_t record_count;
static bool loses_packets;

static bool record_packet(const struct host *from, const struct address_vector *av,
                          const uint8_t *bytes, uint32_t size)
{
    if (record_count < MOST_RECORDS && size <= sizeof(records->bytes)) {
        struct recording *record = &records[record_count++];

        *record =
            (struct recording){(int)(from - network.hosts), av->peer.raw[15] - 1, .size = size};
        memcpy(record->bytes, bytes, size);
    }
    return loses_packets;
}

static void install(int host, unsigned port, const char *more_networks, const char *secret)
{
    char text[2048];

    snprintf(text, sizeof(text),
             "{'version': 1, 'vxlan_port': %u, 'hosts': {'a': '192.0.2.1', 'b': '192.0.2.2', "
             "'c': '192.0.2.3', 'd': '192.0.2.4'}, 'networks': [{'name': 'red', 'id': 1, "
             "'endpoints': [{'name': 'a', 'host': 'a', 'address': '10.0.0.1', 'account': 'ann'},"
             "{'name': 'b', 'host': 'b', 'address': '10.0.0.2', 'account': 'ann'},"
             "{'name': 'c', 'host': 'c', 'address': '10.0.0.3', 'account': 'ann'},"
             "{'name': 'd', 'host': 'd', 'address': '10.0.0.4'}]}%s]}",
             port, more_networks);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    overlay_setup_install(&network.hosts[host], text, secret);
}

static void pass_time(uint64_t time_ns)
{
    for (uint64_t end_ns = network.now_ns + time_ns; network.now_ns < end_ns;)
        network_tick(end_ns - network.now_ns);
}

/*
 * Changing the VXLAN port and back restarts the tunnels, but keeps the QPs for replayed packets to
 * reach.
 */
static void restart_tunnels(int host)
{
    install(host, VXLAN_PORT + 1, "", SECRET);
    install(host, VXLAN_PORT, "", SECRET);
}

static void open_qp(int host, enum ibv_qp_type type)
{
    struct vport vport = {.account = "ann"};

    assert_int_equal(tunnel_attach_vport(&vport, &network.hosts[host].nic->overlay,
                                         (char[]){(char)('a' + host), 0}, &(struct reason){0}),
                     0);
    program_open_at(&programs[host], &network.hosts[host], vport, 0);
    test_qp_create(&qps[host], &programs[host], type);
}

static void open_hosts(enum ibv_qp_type type, const char *secret_of_b)
{
    network_open(1, HOSTS, false);
    network.payload_filter = record_packet;
    record_count = 0;
    loses_packets = false;
    for (int host = A; host < D; host++) {
        install(host, VXLAN_PORT, "", host == B ? secret_of_b : SECRET);
        open_qp(host, type);
    }
    for (int host = A; host < D; host++) {
        test_qp_connect(&qps[host], &qps[host == A ? B : A], test_qp_default_attributes());
        for (int i = 0; i < QUEUE_DEPTH; i++)
            test_qp_post_receive(&qps[host], 0, 64 * KIB);
    }
    pass_time(MILLISECOND);
}

static int close_hosts(void **state)
{
    (void)state;
    for (int host = A; host < D; host++) {
        program_close(&programs[host]);
        overlay_setup_remove(&network.hosts[host]);
    }
    network_close();
    return 0;
}

static const struct link_counters *counters(int host)
{
    return &network.hosts[host].nic->links[0]->counters;
}

static enum tunnel_state state_of(int host, int peer)
{
    return keyring_find(network.hosts[host].nic->overlay.keyring, &network.hosts[peer].address)
        ->state;
}

/* Returns how many messages the host's QP has received since the last call. */
static uint32_t count_received(int host)
{
    uint32_t count = 0;

    pass_time(MILLISECOND);
    while (test_qp_poll_receive(&qps[host]))
        count++;
    return count;
}

/* Returns the datagram as it was sent. */
static struct recording send_datagram(int from, int to)
{
    uint32_t index = record_count;

    test_qp_post_send(&qps[from], &qps[to], (struct work){IBV_WR_SEND, .size = MESSAGE_BYTES});
    pass_time(MILLISECOND);
    assert_non_null(test_qp_poll_send(&qps[from]));
    while (index < record_count && records[index].size < MESSAGE_BYTES)
        index++;
    assert_true(index < record_count);
    return records[index];
}

/* Returns a datagram that its receiver has not seen. */
static struct recording intercept_datagram(int from, int to)
{
    loses_packets = true;

    struct recording record = send_datagram(from, to);
    loses_packets = false;
    return record;
}

static void inject_as(int from, int to, const struct recording *record)
{
    network_inject(&network.hosts[to], VXLAN_PORT,
                   &(struct address_vector){network.hosts[from].address, .port = 50000},
                   record->bytes, record->size);
}

static void inject(const struct recording *record)
{
    inject_as(record->from, record->to, record);
}

static void expect_delivery(int from, int to)
{
    send_datagram(from, to);
    assert_int_equal(count_received(to), 1);
}

/* Rewrites a datagram to B as plain VXLAN with a valid ICRC, from the endpoint of host `source`. */
static struct recording rewrite_as_plain(struct recording record, int source)
{
    struct ip_fields inner;
    uint32_t vni;

    record.size -= TUNNEL_TRAILER_BYTES;

    uint32_t start = vxlan_read(record.bytes, record.size, &vni, &inner);
    assert_true(start);
    inner.source.raw[15] = source + 1;
    vxlan_write(vni, &inner, record.size - start, record.bytes);
    icrc_write(&inner, record.bytes + start, record.size - start);
    return record;
}

TEST(first_datagram_arrives_and_idle_tunnels_are_silent)
{
    open_hosts(IBV_QPT_UD, SECRET);
    expect_delivery(A, B);
    expect_delivery(B, A);
    expect_delivery(C, B);

    uint32_t sent = record_count;
    pass_time(10 * SECOND);
    assert_int_equal(record_count, sent);
    for (uint32_t i = 0; i < record_count; i++)
        assert_int_not_equal(records[i].to, D);
    assert_int_equal(counters(B)->replayed_packets + counters(B)->wrong_tag_packets, 0);
}

TEST(change_to_any_bit_is_refused)
{
    open_hosts(IBV_QPT_UD, SECRET);

    struct recording genuine = intercept_datagram(A, B);
    for (uint32_t bit = 0; bit < 8 * genuine.size; bit++) {
        struct recording forged = genuine;

        forged.bytes[bit / 8] ^= 1 << bit % 8;
        inject(&forged);
    }
    for (struct recording cut = genuine; cut.size--;)
        inject(&cut);
    pass_time(10 * MILLISECOND);
    assert_int_equal(count_received(B), 0);
    assert_int_equal(counters(B)->wrong_tag_packets + counters(B)->untagged_packets,
                     9 * genuine.size);
    inject(&genuine);
    assert_int_equal(count_received(B), 1);
}

TEST(only_a_host_without_accounts_may_send_plain_vxlan_and_only_for_itself)
{
    open_hosts(IBV_QPT_UD, SECRET);

    struct recording genuine = intercept_datagram(A, B);
    for (int source = A; source < HOSTS; source++) {
        struct recording plain = rewrite_as_plain(genuine, source);

        for (int sender = A; sender < HOSTS; sender++) {
            inject_as(sender, B, &plain);
            assert_int_equal(count_received(B), source == D && sender == D);
        }
    }
    /* That is every packet from A and C, and the packet from B's own address and endpoint. */
    assert_int_equal(counters(B)->untagged_packets, 2 * HOSTS + 1);
}

TEST(account_in_a_network_that_is_not_shared_ends_plain_vxlan)
{
    open_hosts(IBV_QPT_UD, SECRET);

    struct recording plain = rewrite_as_plain(intercept_datagram(A, B), D);
    install(B, VXLAN_PORT,
            ", {'name': 'blue', 'id': 2, 'endpoints': [{'name': 'e', 'host': 'd', "
            "'address': '10.0.0.9', 'account': 'bob'}]}",
            SECRET);
    inject_as(D, B, &plain);
    assert_int_equal(count_received(B), 0);
    assert_int_equal(counters(B)->untagged_packets, 1);
}

TEST(packet_is_accepted_once_in_any_order_and_across_a_change_of_intent)
{
    open_hosts(IBV_QPT_UD, SECRET);

    struct recording early = intercept_datagram(A, B), late = send_datagram(A, B);
    assert_int_equal(count_received(B), 1);
    install(A, VXLAN_PORT, "", SECRET);
    install(B, VXLAN_PORT, "", SECRET);
    for (int round = 0; round < 2; round++) {
        inject(&late);
        inject(&early);
        assert_int_equal(count_received(B), round == 0);
    }
    assert_int_equal(counters(B)->replayed_packets, 3);
}

TEST(reflected_and_redirected_packets_have_wrong_tags)
{
    open_hosts(IBV_QPT_UD, SECRET);

    struct recording genuine = intercept_datagram(A, B);
    inject_as(B, A, &genuine);
    inject_as(A, C, &genuine);
    inject_as(C, B, &genuine);
    for (int host = A; host < D; host++) {
        assert_int_equal(count_received(host), 0);
        assert_int_equal(counters(host)->wrong_tag_packets, 1);
    }
    /* A forgery does not leave a healthy tunnel marked as faulty. */
    assert_int_equal(state_of(B, C), TUNNEL_WRONG_TAGS);
    pass_time(2 * SECOND);
    assert_int_equal(state_of(B, C), TUNNEL_AUTHENTICATED);
}

static void replay_all(uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        inject(&records[i]);
        pass_time(100 * MICROSECOND);
    }
    assert_int_equal(count_received(A) + count_received(B), 0);
}

/*
 * Replays everything, including challenges and answers: first while the real hosts are cut off, and
 * then with the tunnels up.
 */
static void expect_no_replay_after_restart(bool of_sender, bool of_receiver)
{
    open_hosts(IBV_QPT_UD, SECRET);
    expect_delivery(A, B);
    expect_delivery(B, A);

    uint32_t count = record_count;
    if (of_sender)
        restart_tunnels(A);
    if (of_receiver)
        restart_tunnels(B);
    loses_packets = true;
    pass_time(MILLISECOND);
    replay_all(count);
    loses_packets = false;
    pass_time(2 * SECOND);
    replay_all(count);
    assert_true(counters(B)->replayed_packets >= 2);
    expect_delivery(A, B);
    expect_delivery(B, A);
}

TEST(replay_fails_after_the_sender_restarts)
{
    expect_no_replay_after_restart(true, false);
}

TEST(replay_fails_after_the_receiver_restarts)
{
    expect_no_replay_after_restart(false, true);
}

TEST(replay_fails_after_both_restart)
{
    expect_no_replay_after_restart(true, true);
}

TEST(no_two_packets_share_an_incarnation_and_a_sequence_number)
{
    open_hosts(IBV_QPT_UD, SECRET);
    for (int round = 0; round < 6; round++) {
        round % 2 ? restart_tunnels(A) : install(A, VXLAN_PORT, "", SECRET);
        pass_time(MILLISECOND);
        expect_delivery(A, B);
    }
    for (const struct recording *one = records; one < records + record_count; one++) {
        for (const struct recording *other = records; other < one; other++)
            assert_memory_not_equal(one->bytes + one->size - TUNNEL_TRAILER_BYTES,
                                    other->bytes + other->size - TUNNEL_TRAILER_BYTES,
                                    offsetof(struct tunnel_trailer, tag));
    }
}

TEST(other_secret_is_noticed_at_both_ends)
{
    open_hosts(IBV_QPT_UD, "another secret");
    send_datagram(A, B);
    assert_int_equal(count_received(B), 0);
    assert_int_equal(state_of(A, B), TUNNEL_WRONG_TAGS);
    assert_int_equal(state_of(B, A), TUNNEL_WRONG_TAGS);
    expect_delivery(A, C);

    uint64_t before = counters(A)->wrong_tag_packets;
    pass_time(10 * SECOND);
    assert_in_range(counters(A)->wrong_tag_packets - before, 1, 11);
}

/* Every challenge of the restarted host is lost, so the traffic itself must bring the tunnel up. */
TEST(connection_recovers_on_a_bad_network_after_lost_challenges)
{
    open_hosts(IBV_QPT_RC, SECRET);
    loses_packets = true;
    restart_tunnels(B);
    pass_time(10 * SECOND);
    loses_packets = false;
    network.lost_per_mille = network.repeated_per_mille = network.delayed_per_mille = 50;
    for (uint32_t i = 0; i < MIB; i++)
        programs[A].memory[i] = i % 251;
    test_qp_post_send(&qps[A], &qps[B], (struct work){IBV_WR_RDMA_WRITE, .size = MIB});
    pass_time(SECOND);

    const struct cqe *completion = test_qp_poll_send(&qps[A]);
    assert_true(completion && completion->status == IBV_WC_SUCCESS);
    assert_memory_equal(programs[B].memory, programs[A].memory, MIB);
    assert_int_equal(counters(B)->wrong_tag_packets, 0);
}

/*
 * Builds the trailer as the manual describes it, with different OpenSSL calls from the product's.
 */
TEST(trailer_is_as_documented)
{
    open_hosts(IBV_QPT_UD, SECRET);

    struct recording sent = send_datagram(A, B);
    const uint8_t *trailer = sent.bytes + sent.size - 36;
    uint8_t site_key[SITE_KEY_BYTES], context[46], key[16], nonce[12] = {0}, tag[16];
    const OSSL_PARAM iv[] = {OSSL_PARAM_octet_string("iv", nonce, sizeof(nonce)), OSSL_PARAM_END};

    assert_int_equal(site_secret_derive(&network.hosts[A].nic->overlay.keyring->secret,
                                        "fairverbs tunnel v1", "", 0, site_key),
                     0);
    memcpy(context, &network.hosts[A].address, 16);
    memcpy(context + 16, &network.hosts[B].address, 16);
    memcpy(context + 32, &(uint16_t){htons(VXLAN_PORT)}, 2);
    memcpy(context + 34, trailer, 12);
    memcpy(nonce, trailer + 12, 8);
    assert_non_null(EVP_Q_mac(NULL, "CMAC", NULL, "AES-256-CBC", NULL, site_key, sizeof(site_key),
                              context, sizeof(context), key, sizeof(key), NULL));
    assert_non_null(EVP_Q_mac(NULL, "GMAC", NULL, "AES-128-GCM", iv, key, sizeof(key), sent.bytes,
                              sent.size - 36, tag, sizeof(tag), NULL));
    assert_memory_equal(trailer + 20, tag, sizeof(tag));
}

TEST(window_agrees_with_a_list_of_every_number)
{
    static struct replay_window window;
    const uint64_t first = 1000, count = 64 * REPLAY_WINDOW_PACKETS;
    bool *seen = calloc(count, sizeof(*seen));
    struct random random = {1};

    replay_window_start(&window, first);
    for (uint64_t highest = first, step = 0; highest < count - 3 * REPLAY_WINDOW_PACKETS; step++) {
        uint64_t ahead = random_below(&random, step % 9973 ? 100 : 2 * REPLAY_WINDOW_PACKETS);
        uint64_t behind = step % 3 ? random_below(&random, REPLAY_WINDOW_PACKETS + 200)
                                   : REPLAY_WINDOW_PACKETS - random_below(&random, 3);
        uint64_t number =
            step % 7 && step % 9973 ? highest - min_u64(behind, highest) : highest + ahead;
        bool is_new = number >= first && number + REPLAY_WINDOW_PACKETS > highest && !seen[number];

        assert_int_equal(replay_window_admit(&window, number), is_new);
        seen[number] = true;
        highest = max_u64(highest, number);
    }
    free(seen);
}

#define WITH_HOSTS(test) cmocka_unit_test_teardown(test, close_hosts)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_HOSTS(first_datagram_arrives_and_idle_tunnels_are_silent),
        WITH_HOSTS(change_to_any_bit_is_refused),
        WITH_HOSTS(only_a_host_without_accounts_may_send_plain_vxlan_and_only_for_itself),
        WITH_HOSTS(account_in_a_network_that_is_not_shared_ends_plain_vxlan),
        WITH_HOSTS(packet_is_accepted_once_in_any_order_and_across_a_change_of_intent),
        WITH_HOSTS(reflected_and_redirected_packets_have_wrong_tags),
        WITH_HOSTS(replay_fails_after_the_sender_restarts),
        WITH_HOSTS(replay_fails_after_the_receiver_restarts),
        WITH_HOSTS(replay_fails_after_both_restart),
        WITH_HOSTS(no_two_packets_share_an_incarnation_and_a_sequence_number),
        WITH_HOSTS(other_secret_is_noticed_at_both_ends),
        WITH_HOSTS(connection_recovers_on_a_bad_network_after_lost_challenges),
        WITH_HOSTS(trailer_is_as_documented),
        cmocka_unit_test(window_agrees_with_a_list_of_every_number),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
