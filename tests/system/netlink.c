/*
 * system-netlink DEVICE
 * system-netlink hold COUNT
 *
 * The first form tests the socket calls on NETLINK_RDMA that `rdma` does not make. The second form
 * creates a connected pair, an SRQ, and COUNT more QPs and regions on fv0. It then prints "ready",
 * and runs until it is killed.
 */
#include <errno.h>
#include <linux/netlink.h>
#include <poll.h>
#include <rdma/rdma_netlink.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "verbs/fixture/traffic.h"

#define LIFETIME_SECONDS 240

struct device_request {
    struct nlmsghdr header;
    struct nlattr attribute;
    uint32_t index;
};

union message {
    struct nlmsghdr header;
    uint8_t bytes[4096];
};

static struct device_request request_for(uint16_t command, uint32_t sequence)
{
    return (struct device_request){
        .header = {sizeof(struct device_request), RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command),
                   NLM_F_REQUEST, sequence, 0},
        .attribute = {sizeof(struct nlattr) + sizeof(uint32_t), RDMA_NLDEV_ATTR_DEV_INDEX},
        .index = ibv_get_device_index(device_open()->device),
    };
}

static int open_socket(void)
{
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK, NETLINK_RDMA);

    assert_return_code(fd, errno);
    return fd;
}

static void send_request(int fd, struct device_request request)
{
    assert_int_equal(send(fd, &request, sizeof(request), 0), sizeof(request));
}

static bool has_input(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1;
}

static union message next_message(int fd, uint32_t sequence)
{
    struct sockaddr_nl from = {.nl_pid = 1}, own = {0};
    union message message = {0};

    assert_true(has_input(fd));

    ssize_t size = recvfrom(fd, &message, sizeof(message), 0, (struct sockaddr *)&from,
                            &(socklen_t){sizeof(from)});
    getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof(own)});
    assert_int_equal(size, message.header.nlmsg_len);
    assert_int_equal(from.nl_pid, 0);
    assert_int_equal(message.header.nlmsg_pid, own.nl_pid);
    assert_int_equal(message.header.nlmsg_seq, sequence);
    return message;
}

static void expect_error(int fd, uint32_t sequence, int error)
{
    union message message = next_message(fd, sequence);

    assert_int_equal(message.header.nlmsg_type, NLMSG_ERROR);
    assert_int_equal(((struct nlmsgerr *)NLMSG_DATA(&message.header))->error, -error);
}

static void expect_empty(int fd)
{
    assert_false(has_input(fd));
    assert_int_equal(recv(fd, NULL, 0, 0), -1);
    assert_int_equal(errno, EAGAIN);
}

/* UCX asks in this way, and logs an error if any step fails. */
static void answer_can_be_measured_before_it_is_read(void)
{
    struct device_request request = request_for(RDMA_NLDEV_CMD_GET, 7);
    struct iovec parts[] = {{&request, sizeof(request.header)},
                            {&request.attribute, request.attribute.nla_len}};
    int fd = open_socket();

    expect_empty(fd);
    assert_int_equal(sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0),
                     sizeof(request));

    ssize_t size = recv(fd, NULL, 0, MSG_PEEK | MSG_TRUNC);
    union message message = next_message(fd, 7);
    assert_int_equal(message.header.nlmsg_len, size);
    assert_int_equal(message.header.nlmsg_type, request.header.nlmsg_type);
    assert_non_null(memmem(&message, size, "roce", sizeof("roce")));
    expect_empty(fd);
}

static void answers_keep_their_order_and_their_socket(void)
{
    struct device_request two[] = {request_for(RDMA_NLDEV_CMD_GET, 1),
                                   request_for(RDMA_NLDEV_CMD_PORT_GET, 2)};
    int fd = open_socket(), other = open_socket();

    two[1].header.nlmsg_flags |= NLM_F_ACK;
    send_request(other, request_for(RDMA_NLDEV_CMD_GET, 9));
    assert_int_equal(send(fd, two, sizeof(two), 0), sizeof(two));
    send_request(fd, request_for(RDMA_NLDEV_CMD_DELLINK, 3));
    assert_int_equal(next_message(fd, 1).header.nlmsg_type, two[0].header.nlmsg_type);
    assert_int_equal(next_message(fd, 2).header.nlmsg_type, two[1].header.nlmsg_type);
    expect_error(fd, 2, 0);
    expect_error(fd, 3, EOPNOTSUPP);
    expect_empty(fd);
    next_message(other, 9);
}

static void short_buffer_truncates_a_message(void)
{
    struct nlmsghdr header;
    struct msghdr message = {.msg_iov = &(struct iovec){&header, sizeof(header)}, .msg_iovlen = 1};
    int fd = open_socket();

    send_request(fd, request_for(RDMA_NLDEV_CMD_GET, 1));
    assert_int_equal(recvmsg(fd, &message, 0), sizeof(header));
    assert_int_equal(message.msg_flags, MSG_TRUNC);
    expect_empty(fd);
}

static void bad_requests_get_errors(void)
{
    struct device_request request = request_for(RDMA_NLDEV_CMD_GET, 1);
    int fd = open_socket();

    request.index += 9;
    send_request(fd, request);
    expect_error(fd, 1, EINVAL);
    request.attribute.nla_len = 0;
    send_request(fd, request);
    assert_int_equal(next_message(fd, 1).header.nlmsg_type, NLMSG_ERROR);
    request.header.nlmsg_len++;
    send_request(fd, request);
    expect_empty(fd);
}

static void closed_socket_leaves_nothing_to_its_successor(void)
{
    struct device_request request = request_for(RDMA_NLDEV_CMD_GET, 1), echo;
    int fd = open_socket(), pair[2];

    send_request(fd, request);
    close(fd);
    assert_int_equal(open_socket(), fd);
    request.header.nlmsg_seq = 2;
    send_request(fd, request);
    next_message(fd, 2);

    assert_return_code(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair), errno);
    assert_int_equal(dup2(pair[0], fd), fd);
    send_request(fd, request);
    assert_int_equal(recv(pair[1], &echo, sizeof(echo), MSG_DONTWAIT), sizeof(echo));
}

static int hold(unsigned long count)
{
    harness_init_for("fv0");
    alarm(LIFETIME_SECONDS);

    struct pair pair = pair_open(default_options());
    struct ibv_qp_init_attr attributes = qp_init_attributes(&pair.b);

    attributes.cap = (struct ibv_qp_cap){.max_send_wr = 1, .max_recv_wr = 1};
    for (unsigned long i = 0; i < count; i++) {
        assert_non_null(ibv_create_qp(pair.b.pd, &attributes));
        assert_non_null(ibv_reg_mr(pair.a.pd, pair.a.buffer.bytes, i + 1, 0));
    }
    assert_non_null(ibv_alloc_mw(pair.a.pd, IBV_MW_TYPE_1));
    assert_non_null(ibv_create_srq(pair.a.pd, &(struct ibv_srq_init_attr){.attr = {1, 1, 0}}));
    printf("QP %u to QP %u, key 0x%x\nready\n", pair.a.qp->qp_num, pair.b.qp->qp_num,
           pair.a.buffer.rkey);
    fflush(stdout);
    pause();
    return 0;
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(answer_can_be_measured_before_it_is_read),
        TEST(answers_keep_their_order_and_their_socket),
        TEST(short_buffer_truncates_a_message),
        TEST(bad_requests_get_errors),
        TEST(closed_socket_leaves_nothing_to_its_successor),
    };

    if (argc == 3 && strcmp(argv[1], "hold") == 0)
        return hold(strtoul(argv[2], NULL, 10));
    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
