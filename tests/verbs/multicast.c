/* UD multicast. */
#include <endian.h>
#include <errno.h>
#include <unistd.h>

#include "fixture/datagram.h"

/* A site-local group that no other test uses. */
static union ibv_gid own_group(void)
{
    union ibv_gid group = {.raw = {0xff, 0x15}};

    group.global.interface_id = htobe64(getpid());
    return group;
}

static void group_reaches_each_member_once_until_it_leaves(void)
{
    struct pair pair = pair_open(datagram_options());
    struct pair others = pair_open(datagram_options());
    const struct endpoint *members[] = {&pair.b, &others.a, &others.b};
    union ibv_gid group = own_group();
    struct destination to = destination_by(&pair.a, path_to(group, 0), MULTICAST_QPN);

    for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
        for (size_t twice = 0; twice < 2; twice++) {
            assert_int_equal(ibv_attach_mcast(members[i]->qp, &group, 0), 0);
            post_receive(members[i], twice, datagram_slot(members[i], twice));
        }
    }
    send_to(&pair.a, 1, DATAGRAM_SIZE, to);
    for (size_t i = 0; i < ARRAY_SIZE(members); i++)
        assert_int_equal(expect_datagram(members[i], 0, 1).src_qp, pair.a.qp->qp_num);
    assert_int_equal(ibv_detach_mcast(members[0]->qp, &group, 0), 0);
    send_to(&pair.a, 2, DATAGRAM_SIZE, to);
    for (size_t i = 1; i < ARRAY_SIZE(members); i++) {
        expect_datagram(members[i], 1, 2);
        assert_int_equal(ibv_detach_mcast(members[i]->qp, &group, 0), 0);
    }
    expect_no_completion(members[0]->cq);
}

static void only_a_ud_qp_joins_only_a_group_and_is_then_busy(void)
{
    struct endpoint member = endpoint_open(datagram_options());
    struct endpoint connected = endpoint_open(default_options());
    union ibv_gid group = own_group(), unicast = gid_at(&member, 0);

    assert_int_equal(ibv_attach_mcast(connected.qp, &group, 0), EINVAL);
    assert_int_equal(ibv_attach_mcast(member.qp, &unicast, 0), EINVAL);
    assert_int_equal(ibv_detach_mcast(member.qp, &group, 0), EINVAL);
    assert_int_equal(ibv_attach_mcast(member.qp, &group, 0), 0);
    assert_int_equal(ibv_destroy_qp(member.qp), EBUSY);
    assert_int_equal(ibv_detach_mcast(member.qp, &group, 0), 0);
}

static void join_and_wait(int socket, void *group)
{
    struct endpoint member = endpoint_open(datagram_options());

    endpoint_advance(&member, (struct address){0}, IBV_QPS_RTS);
    assert_int_equal(ibv_attach_mcast(member.qp, group, 0), 0);
    socket_barrier(socket);
    pause();
}

static void group_outlives_a_member_that_is_killed(void)
{
    union ibv_gid group = own_group();
    struct child child = child_start(join_and_wait, &group);
    struct pair pair = pair_open(datagram_options());
    struct destination to = destination_by(&pair.a, path_to(group, 0), MULTICAST_QPN);

    socket_barrier(child.socket);
    assert_int_equal(ibv_attach_mcast(pair.b.qp, &group, 0), 0);
    child_kill(child);
    for (uint32_t i = 0; i < 200; i++) {
        post_receive(&pair.b, 0, datagram_slot(&pair.b, 0));
        send_to(&pair.a, i, DATAGRAM_SIZE, to);
        expect_datagram(&pair.b, 0, i);
    }
    assert_int_equal(ibv_detach_mcast(pair.b.qp, &group, 0), 0);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(group_reaches_each_member_once_until_it_leaves),
        TEST(only_a_ud_qp_joins_only_a_group_and_is_then_busy),
        TEST(group_outlives_a_member_that_is_killed),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
