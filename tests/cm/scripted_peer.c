/*
 * The test acts as another host's connection manager on a UDP socket, so it decides which messages
 * are lost, repeated or wrong. across.sh runs it in a network namespace, with a daemon at the
 * addresses FV0 and FV1.
 */
#include <arpa/inet.h>
#include <poll.h>
#include <unistd.h>

#include "abi/transport.h"
#include "cm/ids.h"
#include "roce/icrc.h"
#include "roce/mad.h"
#include "unit/random.h"

#define FV0 "127.0.0.2" /* This device has an MTU of 1024. */
#define FV1 "127.0.0.3"
#define PEER "127.0.0.4"
#define OTHER_PEER "127.0.0.5"
#define FORBIDDEN "127.0.0.8"

struct host {
    int fd;
    struct ip_fields fields;
};

static struct rdma_conn_param without_qp = {.qp_num = 7};

static struct host make_host(const char *ip, const char *daemon)
{
    struct host host = {socket(AF_INET, SOCK_DGRAM, 0),
                        {.source = gid_from_ipv4(inet_addr(ip)),
                         .destination = gid_from_ipv4(inet_addr(daemon)),
                         .source_port = ROCE_UDP_PORT,
                         .destination_port = ROCE_UDP_PORT}};

    assert_ok(bind(host.fd, address_of(ip, htons(ROCE_UDP_PORT)), sizeof(struct sockaddr_in)));
    assert_ok(
        connect(host.fd, address_of(daemon, htons(ROCE_UDP_PORT)), sizeof(struct sockaddr_in)));
    return host;
}

static void send_bytes(const struct host *host, const uint8_t mad[MANAGEMENT_BYTES])
{
    struct packet packet = {.transport = IBV_QPT_UD,
                            .kind = packet_kind_of_request(IBV_WR_SEND, true, true),
                            .qpn = MANAGEMENT_QPN,
                            .source_qpn = MANAGEMENT_QPN,
                            .qkey = MANAGEMENT_QKEY,
                            .size = MANAGEMENT_BYTES};
    uint8_t bytes[PACKET_MAX_BYTES];
    uint32_t size = packet_write(&packet, bytes);

    memcpy(bytes + packet_headers_size(&packet), mad, MANAGEMENT_BYTES);
    icrc_write(&host->fields, bytes, size);
    assert_int_equal(send(host->fd, bytes, size, 0), size);
}

static void send_message(const struct host *host, struct cm_message message)
{
    uint8_t mad[MANAGEMENT_BYTES];

    mad_write(&message, mad);
    send_bytes(host, mad);
}

/*
 * Waits for a message of this type, and skips others, such as retransmissions. A connection request
 * has the `destination` zero.
 */
static struct cm_message expect(const struct host *host, enum cm_message_type type,
                                uint32_t destination)
{
    for (uint64_t start_ns = clock_now_ns();; keep_waiting(start_ns, "a message")) {
        uint8_t bytes[PACKET_MAX_BYTES];
        struct cm_message message;
        struct packet packet;

        if (poll(&(struct pollfd){.fd = host->fd, .events = POLLIN}, 1, 100) != 1)
            continue;
        assert_true(packet_read(&packet, bytes, recv(host->fd, bytes, sizeof(bytes), 0)));
        assert_true(mad_read(&message, packet.payload));
        if (message.type == type && message.destination == destination)
            return message;
    }
}

/* Communication ids must be unique across tests, because the daemon remembers old ids. */
static uint32_t new_id(void)
{
    static uint32_t count;

    return (uint32_t)getpid() << 16 | ++count;
}

/* Returns once the daemon has processed every message that this host has sent. */
static void sync_with_daemon(const struct host *host)
{
    uint32_t id = new_id();

    send_message(host, (struct cm_message){.type = CM_DREQ, .source = id, .destination = id});
    expect(host, CM_DREP, id);
}

static struct cm_message request_for(const struct host *host, struct rdma_cm_id *listener)
{
    struct cm_message request = {
        .type = CM_REQ,
        .source = new_id(),
        .transaction = 77,
        .service = {.id = RDMA_PS_TCP << 16 | ntohs(rdma_get_src_port(listener))},
        .parameters = {.qpn = 500, .psn = 600, .mtu = IBV_MTU_512},
    };

    memcpy(request.parameters.gid, &host->fields.source, sizeof(union ibv_gid));
    memcpy(request.service.gid, &host->fields.destination, sizeof(union ibv_gid));
    return request;
}

static struct cm_message answer_to(struct cm_message message, enum cm_message_type type)
{
    return (struct cm_message){.type = type,
                               .source = message.destination,
                               .destination = message.source,
                               .transaction = message.transaction};
}

static struct rdma_cm_id *expect_request(struct rdma_cm_id *listener)
{
    return expect_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST, 0).event.id;
}

static void repeated_request_makes_one_id_even_after_it_is_destroyed(void)
{
    struct host host = make_host(PEER, FV0);
    struct rdma_cm_id *listener = make_listener(FV0, RDMA_PS_TCP);
    struct cm_message request = request_for(&host, listener);

    send_message(&host, request);
    send_message(&host, request);
    assert_int_equal(expect(&host, CM_MRA, request.source).transaction, 77);

    struct rdma_cm_id *id = expect_request(listener);
    assert_ok(rdma_reject(id, "no", 3));
    release(id);
    expect(&host, CM_REJ, request.source);
    send_message(&host, request);
    assert_string_equal((char *)expect(&host, CM_REJ, request.source).private_data, "no");
    assert_false(has_event(listener->channel));
}

static void reply_and_disconnect_are_repeated_and_only_the_peer_is_heard(void)
{
    struct host host = make_host(PEER, FV0), other = make_host(OTHER_PEER, FV0);
    struct rdma_cm_id *listener = make_listener(FV0, RDMA_PS_TCP);
    struct cm_message request = request_for(&host, listener);

    send_message(&host, request);

    struct rdma_cm_id *id = expect_request(listener);
    assert_ok(rdma_accept(id, &without_qp));
    expect(&host, CM_REP, request.source);

    struct cm_message reply = expect(&host, CM_REP, request.source);
    assert_int_equal(reply.transaction, 77);
    send_message(&other, answer_to(reply, CM_RTU));
    send_message(&other, answer_to(reply, CM_DREQ));
    sync_with_daemon(&other);
    assert_false(has_event(id->channel));
    send_message(&host, answer_to(reply, CM_RTU));
    expect_event(id->channel, RDMA_CM_EVENT_ESTABLISHED, 0);
    release(id);
    expect(&host, CM_DREQ, request.source);

    struct cm_message disconnect = expect(&host, CM_DREQ, request.source);
    assert_int_equal(disconnect.destination_qpn, 500);
    send_message(&host, answer_to(disconnect, CM_DREP));
}

static void wildcard_listener_hears_every_link(void)
{
    struct host hosts[] = {make_host(PEER, FV0), make_host(OTHER_PEER, FV1)};
    struct rdma_cm_id *listener = make_listener("0.0.0.0", RDMA_PS_TCP);

    for (size_t i = 0; i < ARRAY_SIZE(hosts); i++) {
        send_message(&hosts[i], request_for(&hosts[i], listener));
        assert_string_equal(expect_request(listener)->verbs->device->name, i ? "fv1" : "fv0");
    }
}

static void addresses_choose_the_device_and_the_way(void)
{
    static const char *const unreachable[][2] = {
        {"0.0.0.0", FORBIDDEN}, {"::", "2001:db8::1"}, {"127.0.0.1", PEER}};
    struct rdma_cm_id *listener = make_listener(FV1, RDMA_PS_TCP);

    assert_string_equal(listener->verbs->device->name, "fv1");

    struct connection pair =
        establish(make_caller(FV1, rdma_get_src_port(listener), RDMA_PS_TCP), listener);
    expect_delivery(pair.active, pair.passive, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(unreachable); i++) {
        struct rdma_cm_id *id = make_id(make_channel(), RDMA_PS_TCP);

        assert_ok(rdma_resolve_addr(id, address_of(unreachable[i][0], 0),
                                    address_of(unreachable[i][1], 1), RESOLVE_MS));
        expect_event(id->channel, RDMA_CM_EVENT_ADDR_ERROR, -EHOSTUNREACH);
    }

    struct rdma_cm_id *id = make_id(NULL, RDMA_PS_TCP);
    assert_ok(rdma_resolve_addr(id, address_of(FV1, 0), address_of(PEER, 1), RESOLVE_MS));
    assert_string_equal(id->verbs->device->name, "fv1");
}

static void wrong_requests_are_refused_with_the_standard_reasons(void)
{
    struct host host = make_host(PEER, FV0);
    struct rdma_cm_id *listener = make_listener("0.0.0.0", RDMA_PS_TCP);
    struct cm_message large = request_for(&host, listener), wrong[4];

    large.parameters.mtu = IBV_MTU_2048;
    send_message(&host, large);

    struct cm_message refusal = expect(&host, CM_REJ, large.source);
    assert_int_equal(refusal.status, CM_REJ_INVALID_MTU);
    assert_int_equal(refusal.parameters.mtu, IBV_MTU_1024);
    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
        wrong[i] = request_for(&host, listener);
    wrong[0].service.id ^= 1;
    wrong[1].service.transport = CM_UNRELIABLE;
    wrong[2].service.gid[15]++;
    wrong[3].parameters.gid[15]++;
    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
        send_message(&host, wrong[i]);
        assert_int_equal(expect(&host, CM_REJ, wrong[i].source).status, CM_REJ_INVALID_SERVICE);
    }
    assert_false(has_event(listener->channel));
}

static void request_that_is_sent_once_waits_for_a_late_listener(void)
{
    struct host host = make_host(PEER, FV0);

    for (uint64_t start_ns = clock_now_ns();; keep_waiting(start_ns, "a request")) {
        struct rdma_cm_id *listener = make_id(make_channel(), RDMA_PS_TCP);

        assert_ok(rdma_bind_addr(listener, address_of(FV0, 0)));
        send_message(&host, request_for(&host, listener));
        sync_with_daemon(&host);
        assert_ok(rdma_listen(listener, 0));
        /* Without an event, this process was too slow to listen, so the test tries again. */
        if (poll(&(struct pollfd){.fd = listener->channel->fd, .events = POLLIN}, 1, 1000) == 1)
            break;
    }
}

static void flood_fills_only_the_backlog(void)
{
    struct host host = make_host(PEER, FV0);
    struct rdma_cm_id *listener = make_id(make_channel(), RDMA_PS_TCP);
    struct random random = {1};

    assert_ok(rdma_listen(listener, 3));
    for (int i = 1; i <= 4000; i++) {
        uint8_t mad[MANAGEMENT_BYTES];
        struct cm_message request = request_for(&host, listener);

        mad_write(&request, mad);
        send_bytes(&host, mad);
        mad[17] += random_below(&random, 10); /* The type. */
        for (int changes = 0; changes < 8; changes++)
            mad[random_below(&random, sizeof(mad))] = random_next(&random);
        send_bytes(&host, mad);
        if (i % 10 == 0)
            sync_with_daemon(&host);
    }
    for (int i = 0; i < 3; i++)
        expect_request(listener);
    assert_false(has_event(listener->channel));
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(repeated_request_makes_one_id_even_after_it_is_destroyed),
        TEST(reply_and_disconnect_are_repeated_and_only_the_peer_is_heard),
        TEST(wildcard_listener_hears_every_link),
        TEST(addresses_choose_the_device_and_the_way),
        TEST(wrong_requests_are_refused_with_the_standard_reasons),
        TEST(request_that_is_sent_once_waits_for_a_late_listener),
        TEST(flood_fills_only_the_backlog),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
