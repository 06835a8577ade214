#include "cm/ids.h"

#include <arpa/inet.h>
#include <poll.h>

#include <rdma/rdma_verbs.h>

struct sockaddr *address_of(const char *ip, __be16 port)
{
    static _Thread_local struct sockaddr_storage ring[4];
    static _Thread_local unsigned calls;
    struct sockaddr_storage *address = &ring[calls++ % ARRAY_SIZE(ring)];
    struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = port};
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = port};

    if (inet_pton(AF_INET, ip, &ipv4.sin_addr))
        return memcpy(address, &ipv4, sizeof(ipv4));
    assert_int_equal(inet_pton(AF_INET6, ip, &ipv6.sin6_addr), 1);
    return memcpy(address, &ipv6, sizeof(ipv6));
}

void assert_address(const struct sockaddr *address, const char *ip, __be16 port)
{
    assert_memory_equal(address, address_of(ip, port),
                        strchr(ip, ':') ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in));
}

static int destroy_channel(void *channel)
{
    rdma_destroy_event_channel(channel);
    return 0;
}

struct rdma_event_channel *make_channel(void)
{
    return own(rdma_create_event_channel(), destroy_channel);
}

static int destroy_id(void *object)
{
    struct rdma_cm_id *id = object;

    if (id->qp)
        rdma_destroy_qp(id);
    return rdma_destroy_id(id);
}

struct rdma_cm_id *own_id(struct rdma_cm_id *id)
{
    return own(id, destroy_id);
}

struct rdma_cm_id *make_id(struct rdma_event_channel *channel, enum rdma_port_space space)
{
    struct rdma_cm_id *id;

    assert_ok(rdma_create_id(channel, &id, NULL, space));
    return own_id(id);
}

void make_qp(struct rdma_cm_id *id)
{
    struct ibv_qp_init_attr attributes = {
        .qp_type = id->qp_type, .cap = {4, 4, 1, 1, 0}, .sq_sig_all = true};

    assert_ok(rdma_create_qp(id, NULL, &attributes));
}

struct rdma_cm_id *make_listener(const char *ip, enum rdma_port_space space)
{
    struct rdma_cm_id *id = make_id(make_channel(), space);

    assert_ok(rdma_bind_addr(id, address_of(ip, 0)));
    assert_ok(rdma_listen(id, 0));
    return id;
}

struct rdma_cm_id *make_caller(const char *ip, __be16 port, enum rdma_port_space space)
{
    struct rdma_cm_id *id = make_id(make_channel(), space);

    assert_ok(rdma_resolve_addr(id, NULL, address_of(ip, port), RESOLVE_MS));
    expect_event(id->channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    assert_ok(rdma_resolve_route(id, RESOLVE_MS));
    expect_event(id->channel, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
    return id;
}

static bool await_event(const struct rdma_event_channel *channel, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = channel->fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

bool has_event(const struct rdma_event_channel *channel)
{
    return await_event(channel, 0);
}

struct acked_event expect_event(struct rdma_event_channel *channel, enum rdma_cm_event_type type,
                                int status)
{
    struct rdma_cm_event *event;

    assert_true(await_event(channel, PATIENCE_NS / MILLISECOND));
    assert_ok(rdma_get_cm_event(channel, &event));
    assert_string_equal(rdma_event_str(event->event), rdma_event_str(type));
    assert_int_equal(event->status, status);

    struct acked_event acked = {.event = *event};
    if (event->param.conn.private_data_len)
        memcpy(acked.private_data, event->param.conn.private_data,
               event->param.conn.private_data_len);
    assert_ok(rdma_ack_cm_event(event));
    if (type == RDMA_CM_EVENT_CONNECT_REQUEST)
        own_id(acked.event.id);
    return acked;
}

struct connection establish(struct rdma_cm_id *caller, struct rdma_cm_id *listener)
{
    make_qp(caller);
    assert_ok(rdma_connect(caller, NULL));

    struct rdma_cm_id *passive =
        expect_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST, 0).event.id;
    make_qp(passive);
    assert_ok(rdma_accept(passive, NULL));
    expect_event(caller->channel, RDMA_CM_EVENT_ESTABLISHED, 0);
    expect_event(passive->channel, RDMA_CM_EVENT_ESTABLISHED, 0);
    return (struct connection){caller, passive};
}

void expect_delivery(struct rdma_cm_id *from, struct rdma_cm_id *to, struct rdma_ud_param *ud)
{
    char sent[] = "by way of rdma_cm", received[sizeof(struct ibv_grh) + sizeof(sent)] = {0};
    struct ibv_mr *source = rdma_reg_msgs(from, sent, sizeof(sent));
    struct ibv_mr *sink = rdma_reg_msgs(to, received, sizeof(received));
    struct ibv_ah *path = ud ? ibv_create_ah(from->pd, &ud->ah_attr) : NULL;
    struct ibv_wc completion = {.status = IBV_WC_GENERAL_ERR};

    assert_true(source && sink && (path || !ud));
    assert_ok(rdma_post_recv(to, NULL, received, sizeof(received), sink));
    assert_ok(ud ? rdma_post_ud_send(from, NULL, sent, sizeof(sent), source, 0, path, ud->qp_num)
                 : rdma_post_send(from, NULL, sent, sizeof(sent), source, 0));
    assert_int_equal(rdma_get_send_comp(from, &completion), 1);
    assert_int_equal(completion.status, IBV_WC_SUCCESS);
    assert_int_equal(rdma_get_recv_comp(to, &completion), 1);
    assert_int_equal(completion.status, IBV_WC_SUCCESS);
    assert_string_equal(received + (ud ? sizeof(struct ibv_grh) : 0), sent);
    assert_int_equal(path ? ibv_destroy_ah(path) : 0, 0);
    assert_ok(rdma_dereg_mr(source));
    assert_ok(rdma_dereg_mr(sink));
}
