/* A client that writes malformed commands to its rdma_cm channels harms only itself. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "abi/cm_protocol.h"
#include "unit/random.h"
#include "verbs/fixture/harness.h"

#define ROUNDS 5000

static int open_channel(void)
{
    int fd = open("/dev/infiniband/rdma_cm", O_RDWR | O_NONBLOCK);

    assert_return_code(fd, errno);
    return fd;
}

static union cm_response response;

/* Returns 0 or an errno. */
static int command(int fd, uint32_t number, union cm_arguments in)
{
    struct {
        struct rdma_ucm_cmd_hdr header;
        union cm_arguments in;
    } whole = {{.cmd = number, .in = sizeof(in)}, in};

    if (number == RDMA_USER_CM_CMD_CREATE_ID) {
        whole.header.out = sizeof(response.id);
        whole.in.create_id.response = (uintptr_t)&response;
    }
    return write(fd, &whole, sizeof(whole)) < 0 ? errno : 0;
}

static uint32_t create_id(int fd, uint16_t space)
{
    union cm_arguments in = {.create_id = {.uid = 1, .ps = space}};

    assert_int_equal(command(fd, RDMA_USER_CM_CMD_CREATE_ID, in), 0);
    return response.id;
}

static void short_and_unknown_commands_are_refused(void)
{
    int fd = open_channel();
    struct rdma_ucm_cmd_hdr header = {.in = 100};

    assert_true(write(fd, &header, 3) == -1 && errno == EINVAL);
    assert_true(write(fd, &header, sizeof(header)) == -1 && errno == EINVAL);
    assert_int_equal(command(fd, UINT32_MAX, (union cm_arguments){0}), ENOSYS);
}

static void ids_of_other_channels_are_out_of_reach(void)
{
    int owner = open_channel(), other = open_channel();
    union cm_arguments in = {.destroy_id.id = create_id(owner, RDMA_PS_TCP)};

    assert_int_equal(command(other, RDMA_USER_CM_CMD_DESTROY_ID, in), ENOENT);
    assert_int_equal(command(owner, RDMA_USER_CM_CMD_DESTROY_ID, in), 0);
    assert_int_equal(command(owner, RDMA_USER_CM_CMD_DESTROY_ID, in), ENOENT);
}

static void port_is_free_as_soon_as_its_channel_is_closed(void)
{
    union cm_arguments in = {.bind_ip.addr = {.sin6_family = AF_INET6, .sin6_port = htons(6000)}};

    for (int round = 0; round < 200; round++) {
        int fds[] = {open_channel(), open_channel()};
        uint32_t ids[] = {create_id(fds[0], RDMA_PS_TCP), create_id(fds[1], RDMA_PS_TCP)};

        for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
            in.bind_ip.id = ids[i];
            assert_int_equal(command(fds[i], RDMA_USER_CM_CMD_BIND_IP, in), 0);
            close(fds[i]);
        }
    }
}

/* Returns arguments that are valid by themselves, so that only the order of commands is wrong. */
static union cm_arguments plausible(uint32_t number, uint32_t id, int fd, struct random *random)
{
    struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_port = htons(5000)};
    struct rdma_ucm_conn_param parameters = {.valid = random_below(random, 3) > 0};

    switch (number) {
    case RDMA_USER_CM_CMD_BIND_IP:
        return (union cm_arguments){.bind_ip = {.id = id, .addr = address}};
    case RDMA_USER_CM_CMD_RESOLVE_IP:
        return (union cm_arguments){.resolve_ip = {.id = id, .dst_addr = address}};
    case RDMA_USER_CM_CMD_CONNECT:
        return (union cm_arguments){.connect = {.id = id, .conn_param = parameters}};
    case RDMA_USER_CM_CMD_ACCEPT:
        return (union cm_arguments){.accept = {.id = id, .uid = 1, .conn_param = parameters}};
    case RDMA_USER_CM_CMD_JOIN_IP_MCAST:
        address.sin6_addr.s6_addr[0] = 0xff;
        return (union cm_arguments){.join = {.id = id, .addr = address}};
    case RDMA_USER_CM_CMD_DESTROY_ID:
    case RDMA_USER_CM_CMD_LEAVE_MCAST:
    case RDMA_USER_CM_CMD_QUERY_ROUTE:
    case RDMA_USER_CM_CMD_INIT_QP_ATTR:
    case RDMA_USER_CM_CMD_MIGRATE_ID:
        return (union cm_arguments){.migrate_id = {.id = id, .fd = fd}};
    default:
        return (union cm_arguments){.listen.id = id};
    }
}

static void commands_in_any_order_are_answered(void)
{
    struct random random = {1};
    int fds[] = {open_channel(), open_channel()};
    int successes = 0;

    for (int round = 0; round < ROUNDS; round++) {
        int side = (int)random_below(&random, 2);
        uint32_t id = random_below(&random, 8);

        if (random_below(&random, 10) == 0)
            create_id(fds[side], random_below(&random, 4) ? RDMA_PS_TCP : RDMA_PS_UDP);
        for (int step = 0; step < 4; step++) {
            uint32_t number = 1 + random_below(&random, RDMA_USER_CM_CMD_MIGRATE_ID);
            int error = command(fds[side], number, plausible(number, id, fds[!side], &random));

            assert_int_not_equal(error, EIO);
            successes += !error;
        }
    }
    assert_true(successes > ROUNDS / 10);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(short_and_unknown_commands_are_refused),
        TEST(ids_of_other_channels_are_out_of_reach),
        TEST(port_is_free_as_soon_as_its_channel_is_closed),
        TEST(commands_in_any_order_are_answered),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
