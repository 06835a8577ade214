/*
 * Runs on two hosts at once: start the server_* tests on one host, and then the client_* tests on
 * the other. $OURS and $THEIRS are the addresses of the local and the remote host.
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

#include "cm/ids.h"

#define PORT htons(7000)
#define TRAFFIC_CLASS 0x68
#define CONNECTIONS 40
#define REJECTED_BY_PROGRAM 28

static const char *ours, *theirs;
static uint8_t pattern[196];

static struct rdma_cm_id *listen_at_port(struct rdma_event_channel *channel,
                                         enum rdma_port_space space)
{
    struct rdma_cm_id *id = make_id(channel, space);

    assert_ok(rdma_bind_addr(id, address_of("::", PORT)));
    assert_ok(rdma_listen(id, 0));
    return id;
}

static struct rdma_cm_id *expect_request(const struct rdma_cm_id *listener, size_t private_size)
{
    struct acked_event request = expect_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
    struct rdma_cm_id *id = request.event.id;

    assert_memory_equal(request.private_data, pattern, private_size);
    assert_address(rdma_get_local_addr(id), ours, PORT);
    assert_address(rdma_get_peer_addr(id), theirs, rdma_get_dst_port(id));
    return id;
}

static struct rdma_conn_param *with_data(size_t size)
{
    static struct rdma_conn_param parameters = {.qp_num = 7, .private_data = pattern};

    parameters.private_data_len = size;
    return &parameters;
}

/* The client's host has the smaller MTU. */
static void check_path(const struct rdma_cm_id *id)
{
    struct ibv_qp_init_attr initial;
    struct ibv_qp_attr attributes;

    assert_int_equal(ibv_query_qp(id->qp, &attributes, IBV_QP_AV | IBV_QP_PATH_MTU, &initial), 0);
    assert_int_equal(attributes.path_mtu, IBV_MTU_1024);
    assert_int_equal(attributes.ah_attr.grh.traffic_class, TRAFFIC_CLASS);
}

static void server_refuses_and_accepts(void)
{
    struct rdma_cm_id *connections = listen_at_port(make_channel(), RDMA_PS_TCP);
    struct rdma_cm_id *datagrams = listen_at_port(make_channel(), RDMA_PS_UDP);

    puts("ready");
    fflush(stdout);
    assert_ok(rdma_reject(expect_request(datagrams, 180), pattern, 136));
    for (int i = 0; i < CONNECTIONS; i++) {
        struct rdma_cm_id *id = expect_request(connections, 56);

        assert_ok(rdma_reject(id, pattern, 148));
        release(id);

        id = expect_request(connections, 55);
        make_qp(id);
        assert_ok(rdma_accept(id, with_data(196)));
        expect_event(id->channel, RDMA_CM_EVENT_ESTABLISHED, 0);
        check_path(id);
        release(id);
    }
    assert_false(has_event(connections->channel));
}

static void client_is_refused_and_accepted(void)
{
    struct rdma_cm_id *id = make_caller(theirs, PORT, RDMA_PS_UDP);
    struct acked_event acked;

    assert_address(rdma_get_local_addr(id), ours, rdma_get_src_port(id));
    assert_ok(rdma_connect(id, with_data(180)));
    acked = expect_event(id->channel, RDMA_CM_EVENT_UNREACHABLE, 2);
    assert_memory_equal(acked.private_data, pattern, 136);
    for (int i = 0; i < CONNECTIONS; i++) {
        id = make_caller(theirs, PORT, RDMA_PS_TCP);
        assert_ok(rdma_connect(id, with_data(56)));
        acked = expect_event(id->channel, RDMA_CM_EVENT_REJECTED, REJECTED_BY_PROGRAM);
        assert_memory_equal(acked.private_data, pattern, 148);

        id = make_caller(theirs, PORT, RDMA_PS_TCP);
        assert_ok(
            rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(uint8_t){TRAFFIC_CLASS}, 1));
        make_qp(id);
        assert_ok(rdma_connect(id, with_data(55)));
        acked = expect_event(id->channel, RDMA_CM_EVENT_ESTABLISHED, 0);
        assert_memory_equal(acked.private_data, pattern, 196);
        check_path(id);
        expect_event(id->channel, RDMA_CM_EVENT_DISCONNECTED, 0);
        release(id);
    }
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(server_refuses_and_accepts),
        TEST(client_is_refused_and_accepted),
    };

    ours = getenv("OURS");
    theirs = getenv("THEIRS");
    for (size_t i = 0; i < sizeof(pattern); i++)
        pattern[i] = i + 1;
    harness_init(argc, argv);
    return !ours || !theirs || !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
