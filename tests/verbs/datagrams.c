/* UD: address handles, the header before each payload, and what is dropped. */
#include <endian.h>
#include <errno.h>
#include <netinet/ip.h>
#include <string.h>
#include <unistd.h>

#include "fixture/datagram.h"

static size_t mtu_of(const struct endpoint *endpoint)
{
    return (size_t)128 << query_port(endpoint->context).active_mtu;
}

static void every_size_arrives_behind_its_header(void)
{
    struct pair pair = pair_open(datagram_options());
    const size_t mtu = mtu_of(&pair.a), sizes[] = {0, 1, 63, mtu / 4 + 1, mtu - 1, mtu};
    struct destination to = destination_of(&pair.a, &pair.b);

    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        struct span room = span_of(pair.b.buffer, 7, GRH_SIZE + sizes[i]);

        post_receive(&pair.b, i, room);
        send_to(&pair.a, i, sizes[i], to);

        struct ibv_wc completion = expect_completion(&pair.b, i, IBV_WC_SUCCESS);
        assert_int_equal(completion.byte_len, room.sge.length);
        assert_int_equal(completion.src_qp, pair.a.qp->qp_num);
        expect_pattern(room.bytes + GRH_SIZE, sizes[i], i);
        expect_untouched_around(pair.b.buffer, room);
    }
}

static void lists_inline_data_and_immediates_are_carried(void)
{
    struct pair pair = pair_open(datagram_options());
    struct destination to = destination_of(&pair.a, &pair.b);
    struct span payload = span_of(pair.a.buffer, 0, MAX_INLINE_SIZE);
    struct ibv_sge halves[] = {span_of(pair.a.buffer, 0, 9).sge,
                               span_of(pair.a.buffer, 9, MAX_INLINE_SIZE - 9).sge};
    struct span body = span_of(pair.b.buffer, 8 * KIB, MAX_INLINE_SIZE);
    struct ibv_sge room[] = {span_of(pair.b.buffer, 0, GRH_SIZE).sge, body.sge};

    for (uint64_t id = 0; id < 2; id++) {
        struct ibv_send_wr request = datagram(id, IBV_WR_SEND_WITH_IMM, &payload, to);

        request.sg_list = halves;
        request.num_sge = ARRAY_SIZE(halves);
        request.send_flags |= id ? IBV_SEND_INLINE : 0;
        span_fill(payload, id);
        post_receive_sges(&pair.b, id, room, ARRAY_SIZE(room));
        post_list(&pair.a, &request);
        expect_success(&pair.a, id);
        expect_received(&pair.b, id, IBV_WR_SEND_WITH_IMM, GRH_SIZE + MAX_INLINE_SIZE);
        expect_span(body, id);
    }
}

/* The bursts exceed a bounce buffer, and nothing is polled until all datagrams are posted. */
static void bursts_of_two_senders_arrive_whole_and_in_order(void)
{
    enum {
        EACH = 150,
        SIZE = 3000,
        STRIDE = GRH_SIZE + SIZE
    };
    struct options options = datagram_options();

    options.queue_depth = 2 * EACH;
    options.buffer_size = (size_t)2 * EACH * STRIDE;

    struct pair pair = pair_open(options);
    struct endpoint senders[] = {pair.a, endpoint_sibling(&pair.a)};
    struct destination to = destination_of(&pair.a, &pair.b);
    uint32_t next[] = {0, 1};

    endpoint_advance(&senders[1], (struct address){0}, IBV_QPS_RTS);
    for (size_t i = 0; i < (size_t)2 * EACH; i++)
        post_receive(&pair.b, i, span_of(pair.b.buffer, i * STRIDE, STRIDE));
    for (size_t i = 0; i < (size_t)2 * EACH; i++) {
        struct span payload = span_of(pair.a.buffer, i * SIZE, SIZE);
        struct ibv_send_wr request = datagram(i, IBV_WR_SEND, &payload, to);

        span_fill(payload, i);
        post_list(&senders[i % 2], &request);
    }
    for (size_t i = 0; i < (size_t)2 * EACH; i++)
        expect_status(next_completion(pair.a.cq), IBV_WC_SUCCESS);
    for (size_t i = 0; i < (size_t)2 * EACH; i++) {
        size_t sender = expect_completion(&pair.b, i, IBV_WC_SUCCESS).src_qp != pair.a.qp->qp_num;

        expect_pattern(pair.b.buffer.bytes + i * STRIDE + GRH_SIZE, SIZE, next[sender]);
        next[sender] += 2;
    }
}

static void expect_ipv4_header(const uint8_t *area, union ibv_gid from, union ibv_gid to)
{
    struct iphdr header;
    uint32_t sum = 0;

    memcpy(&header, area + GRH_SIZE - sizeof(header), sizeof(header));
    for (size_t i = GRH_SIZE - sizeof(header); i < GRH_SIZE; i += 2)
        sum += area[i] << 8 | area[i + 1];
    assert_int_equal(sum % UINT16_MAX, 0);
    assert_int_equal(header.version, 4);
    assert_int_equal(header.ihl, 5);
    assert_int_equal(header.tos, TRAFFIC_CLASS);
    assert_int_equal(header.ttl, HOP_LIMIT);
    assert_int_equal(header.protocol, IPPROTO_UDP);
    assert_int_equal(be16toh(header.tot_len), 20 + 8 + 12 + 8 + DATAGRAM_SIZE + 4);
    assert_memory_equal(&header.saddr, from.raw + 12, 4);
    assert_memory_equal(&header.daddr, to.raw + 12, 4);
}

static void expect_ipv6_header(const uint8_t *area, union ibv_gid from, union ibv_gid to)
{
    struct ibv_grh header;

    memcpy(&header, area, sizeof(header));
    assert_int_equal(be32toh(header.version_tclass_flow) >> 20, 6 << 8 | TRAFFIC_CLASS);
    assert_int_equal(be16toh(header.paylen), 8 + 12 + 8 + DATAGRAM_SIZE + 4);
    assert_int_equal(header.next_hdr, IPPROTO_UDP);
    assert_int_equal(header.hop_limit, HOP_LIMIT);
    assert_memory_equal(&header.sgid, &from, sizeof(from));
    assert_memory_equal(&header.dgid, &to, sizeof(to));
}

/* GID 0 is link-local and GID 1 is IPv4, unless the device was given an address of its own. */
static void header_of_either_family_leads_an_answer_back(void)
{
    struct pair pair = pair_open(datagram_options());

    for (int index = 0; index < 2; index++) {
        union ibv_gid own_gid = gid_at(&pair.a, index), gid = gid_at(&pair.b, index);
        bool is_ipv4 = gid.global.subnet_prefix == 0;
        uint8_t *area = datagram_slot(&pair.b, 0).bytes;

        post_receive(&pair.b, 0, datagram_slot(&pair.b, 0));
        send_to(&pair.a, 1, DATAGRAM_SIZE,
                destination_by(&pair.a, path_to(gid, index), pair.b.qp->qp_num));

        struct ibv_wc completion = expect_datagram(&pair.b, 0, 1);
        (is_ipv4 ? expect_ipv4_header : expect_ipv6_header)(area, own_gid, gid);
        /* mlx5 reports the packet type in this field. Without that, UCX drops IPv4 datagrams. */
        assert_int_equal(completion.sl, is_ipv4 ? 0xa : 0x9);

        struct ibv_ah *back = own(ibv_create_ah_from_wc(pair.b.pd, &completion, (void *)area, PORT),
                                  destroy_address_handle);
        post_receive(&pair.a, 0, datagram_slot(&pair.a, 0));
        send_to(&pair.b, 2, DATAGRAM_SIZE,
                (struct destination){back, completion.src_qp, QUEUE_KEY});
        expect_datagram(&pair.a, 0, 2);
        area = datagram_slot(&pair.a, 0).bytes;
        (is_ipv4 ? expect_ipv4_header : expect_ipv6_header)(area, gid, own_gid);
    }
}

static void misdirected_datagrams_are_dropped_in_silence(void)
{
    struct pair pair = pair_open(datagram_options());
    struct pair connected = pair_open(default_options());
    struct destination to = destination_of(&pair.a, &pair.b);

    send_to(&pair.a, 1, DATAGRAM_SIZE, to); /* No receive is posted. */
    drain_wire();
    expect_no_completion(pair.b.cq);
    post_receive(&pair.b, 0, datagram_slot(&pair.b, 0));
    post_receive(&connected.b, 0, datagram_slot(&connected.b, 0));
    send_to(&pair.a, 2, DATAGRAM_SIZE,
            (struct destination){to.handle, to.qp_number, QUEUE_KEY + 1});
    send_to(&pair.a, 3, DATAGRAM_SIZE, (struct destination){to.handle, MULTICAST_QPN, QUEUE_KEY});
    send_to(&pair.a, 4, DATAGRAM_SIZE, (struct destination){to.handle, connected.b.qp->qp_num, 0});
    /* A Q_Key with its high bit set stands for the sending QP's own Q_Key. */
    send_to(&pair.a, 5, DATAGRAM_SIZE, (struct destination){to.handle, to.qp_number, 0x80000000});
    expect_datagram(&pair.b, 0, 5);
    expect_no_completion(connected.b.cq);
}

static void oversize_datagram_fails_its_sender(void)
{
    struct pair pair = pair_open(datagram_options());
    struct span payload = span_of(pair.a.buffer, 0, mtu_of(&pair.a) + 1);
    struct ibv_send_wr request =
        datagram(1, IBV_WR_SEND, &payload, destination_of(&pair.a, &pair.b));

    post_receive(&pair.b, 0, span_all(pair.b.buffer));
    post_list(&pair.a, &request);
    expect_completion(&pair.a, 1, IBV_WC_LOC_LEN_ERR);
    expect_no_completion(pair.b.cq);
}

static void short_receive_is_spent_and_the_next_is_used(void)
{
    struct pair pair = pair_open(datagram_options());
    struct destination to = destination_of(&pair.a, &pair.b);

    post_receive(&pair.b, 0, span_of(pair.b.buffer, 0, DATAGRAM_ROOM - 1));
    post_receive(&pair.b, 1, datagram_slot(&pair.b, 1));
    send_to(&pair.a, 1, DATAGRAM_SIZE, to);
    send_to(&pair.a, 2, DATAGRAM_SIZE, to);
    expect_completion(&pair.b, 0, IBV_WC_LOC_LEN_ERR);
    expect_datagram(&pair.b, 1, 2);
    expect_untouched_around(pair.b.buffer, datagram_slot(&pair.b, 1));
}

static void bad_key_fails_only_the_side_that_gave_it(void)
{
    struct pair pair = pair_open(datagram_options());
    struct destination to = destination_of(&pair.a, &pair.b);
    struct span room = datagram_slot(&pair.b, 0), payload = datagram_slot(&pair.a, 0);
    struct ibv_send_wr request = datagram(2, IBV_WR_SEND, &payload, to);

    room.sge.lkey++;
    post_receive(&pair.b, 0, room);
    send_to(&pair.a, 1, DATAGRAM_SIZE, to);
    expect_completion(&pair.b, 0, IBV_WC_LOC_PROT_ERR);
    expect_untouched(pair.b.buffer);
    payload.sge.lkey++;
    post_list(&pair.a, &request);
    expect_completion(&pair.a, 2, IBV_WC_LOC_PROT_ERR);
}

static void requests_and_attributes_of_connections_are_refused(void)
{
    struct pair pair = pair_open(datagram_options());
    struct span payload = datagram_slot(&pair.a, 0);

    expect_post_refused(
        &pair.a, work_request(1, IBV_WR_RDMA_WRITE, &payload, datagram_slot(&pair.b, 0)), EINVAL);
    assert_int_equal(ibv_modify_qp(pair.a.qp, &(struct ibv_qp_attr){0}, IBV_QP_ACCESS_FLAGS),
                     EINVAL);
}

static void address_handle_needs_a_whole_path_and_holds_its_pd(void)
{
    struct ibv_context *context = device_open();
    struct ibv_pd *pd = pd_new(context);
    struct ibv_ah_attr good = path_to(gid_at(&(struct endpoint){.context = context}, 0), 0);
    struct ibv_ah_attr bad[] = {good, good, good};

    bad[0].is_global = 0;
    bad[1].port_num = PORT + 1;
    bad[2].grh.sgid_index = UINT8_MAX;
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        assert_null(ibv_create_ah(pd, &bad[i]));
        assert_int_equal(errno, EINVAL);
    }
    own(ibv_create_ah(pd, &good), destroy_address_handle);
    assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
}

static void address_handle_may_go_once_its_datagram_is_posted(void)
{
    struct pair pair = pair_open(datagram_options());
    struct destination to = destination_of(&pair.a, &pair.b);
    struct span payload = span_of(pair.a.buffer, 0, DATAGRAM_SIZE);
    struct ibv_send_wr request = datagram(1, IBV_WR_SEND, &payload, to);

    span_fill(payload, 1);
    post_receive(&pair.b, 0, datagram_slot(&pair.b, 0));
    post_list(&pair.a, &request);
    release(to.handle);
    expect_datagram(&pair.b, 0, 1);
}

#define BACKLOG 300

static void post_receives_and_wait(int socket, void *unused)
{
    struct options options = datagram_options();

    (void)unused;
    options.memory = MEMORY_SHARED;
    options.queue_depth = BACKLOG;

    struct endpoint receiver = endpoint_open(options);
    struct address address = endpoint_address(&receiver);
    endpoint_advance(&receiver, address, IBV_QPS_RTS);
    for (size_t i = 0; i < BACKLOG; i++)
        post_receive(&receiver, i, datagram_slot(&receiver, i));
    socket_send(socket, &address, sizeof(address));
    pause();
}

static void sender_outlives_a_receiver_that_stops_and_dies(void)
{
    struct child child = child_start(post_receives_and_wait, NULL);
    struct options options = datagram_options();
    struct address address;

    options.queue_depth = BACKLOG;
    socket_receive(child.socket, &address, sizeof(address));
    child_stop(child);

    struct pair pair = pair_open(options);
    struct span payload = span_of(pair.a.buffer, 0, DATAGRAM_SIZE);
    struct ibv_send_wr request = datagram(
        1, IBV_WR_SEND, &payload,
        destination_by(&pair.a, path_to(address.gid, device_gid_index()), address.qp_number));
    for (size_t i = 0; i < BACKLOG; i++)
        post_list(&pair.a, &request);
    clock_sleep(QUIET_NS);
    child_kill(child);
    for (size_t i = 0; i < BACKLOG; i++)
        expect_success(&pair.a, 1);
}

static void static_rate_of_a_handle_slows_its_datagrams(void)
{
    const uint64_t count = 2000;
    struct options options = datagram_options();

    options.queue_depth = count;

    struct pair pair = pair_open(options);
    struct ibv_ah_attr path = path_to(gid_at(&pair.b, 0), 0);
    struct span payload = span_of(pair.a.buffer, 0, mtu_of(&pair.a));
    uint64_t start_ns = clock_now_ns();

    path.static_rate = IBV_RATE_2_5_GBPS;

    struct ibv_send_wr request =
        datagram(1, IBV_WR_SEND, &payload, destination_by(&pair.a, path, pair.b.qp->qp_num));
    /* This call makes the engine update its cached time, which is then later than start_ns. */
    assert_int_equal(qp_state(pair.a.qp), IBV_QPS_RTS);
    for (uint64_t i = 1; i <= count; i++) {
        request.send_flags = i == count ? IBV_SEND_SIGNALED : 0;
        post_list(&pair.a, &request);
    }
    expect_success(&pair.a, 1);
    /* The traffic takes 26 ms at this rate, less the token bucket's initial burst. */
    assert_true(clock_now_ns() - start_ns >= 20 * MILLISECOND);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(header_of_either_family_leads_an_answer_back),
        TEST(misdirected_datagrams_are_dropped_in_silence),
        TEST(oversize_datagram_fails_its_sender),
        TEST(short_receive_is_spent_and_the_next_is_used),
        TEST(bad_key_fails_only_the_side_that_gave_it),
        TEST(requests_and_attributes_of_connections_are_refused),
        TEST(address_handle_needs_a_whole_path_and_holds_its_pd),
        TEST(address_handle_may_go_once_its_datagram_is_posted),
        TEST(sender_outlives_a_receiver_that_stops_and_dies),
        TEST(static_rate_of_a_handle_slows_its_datagrams),
    };
    const struct test over_memory[] = {
        TEST(every_size_arrives_behind_its_header),
        TEST(lists_inline_data_and_immediates_are_carried),
        TEST(bursts_of_two_senders_arrive_whole_and_in_order),
    };

    harness_init(argc, argv);

    bool passed = harness_run(tests, ARRAY_SIZE(tests), NULL);
    return !(run_over_memory_kinds(over_memory, ARRAY_SIZE(over_memory)) && passed);
}
