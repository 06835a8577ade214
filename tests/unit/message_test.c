/* Messages on the control socket, and the descriptors that are passed with them. */
#include "ipc/message.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <unistd.h>

#include "unit.h"

static int sender, receiver;
static int probe_pipe[2]; /* It reaches end of file once every copy of its writing end is closed. */
static struct descriptors received;

static int open_sockets(void **state)
{
    int pair[2];

    (void)state;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) || pipe2(probe_pipe, O_NONBLOCK))
        return -1;
    sender = pair[0];
    receiver = pair[1];
    return 0;
}

static void send_pipe(size_t size, size_t copies)
{
    struct descriptors passed = {.count = copies};

    for (size_t i = 0; i < copies; i++)
        passed.fds[i] = probe_pipe[1];
    assert_int_equal(message_send(sender, "0123456789", size, &passed), 0);
    close(probe_pipe[1]);
}

static bool pipe_is_closed(void)
{
    char byte;

    return read(probe_pipe[0], &byte, 1) == 0;
}

TEST(a_message_arrives_with_its_descriptors)
{
    char text[4];

    send_pipe(sizeof(text), MESSAGE_MAX_FDS);
    assert_int_equal(message_receive(receiver, text, sizeof(text), &received), 0);
    assert_memory_equal(text, "0123", sizeof(text));
    assert_int_equal(received.count, MESSAGE_MAX_FDS);
    for (size_t i = 0; i < received.count; i++)
        assert_int_equal(fcntl(received.fds[i], F_GETFD), FD_CLOEXEC);
    assert_false(pipe_is_closed());
    descriptors_close(&received);
    assert_true(pipe_is_closed());
}

TEST(unwanted_descriptors_are_dropped)
{
    char text[4];

    send_pipe(sizeof(text), 2);
    assert_int_equal(message_receive(receiver, text, sizeof(text), NULL), 0);
    assert_true(pipe_is_closed());
}

TEST(another_size_is_refused_and_leaks_nothing)
{
    char text[4];

    send_pipe(sizeof(text) + 1, 2);
    assert_int_equal(message_send(sender, "ab", 2, NULL), 0);
    assert_int_equal(message_send(sender, "next", 4, NULL), 0);

    assert_int_equal(message_receive(receiver, text, sizeof(text), &received), -EPROTO);
    assert_int_equal(received.count, 0);
    assert_true(pipe_is_closed());
    assert_int_equal(message_receive(receiver, text, sizeof(text), &received), -EPROTO);
    assert_int_equal(message_receive(receiver, text, sizeof(text), &received), 0);
    assert_memory_equal(text, "next", sizeof(text));
}

TEST(a_peer_that_has_gone_is_an_error_and_no_signal)
{
    char byte = 0;

    close(receiver);
    assert_int_equal(message_send(sender, &byte, 1, NULL), -ECONNRESET);
    assert_int_equal(message_receive(sender, &byte, 1, &received), -ECONNRESET);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_message_arrives_with_its_descriptors, open_sockets),
        cmocka_unit_test_setup(unwanted_descriptors_are_dropped, open_sockets),
        cmocka_unit_test_setup(another_size_is_refused_and_leaks_nothing, open_sockets),
        cmocka_unit_test_setup(a_peer_that_has_gone_is_an_error_and_no_signal, open_sockets),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
