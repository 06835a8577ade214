#include "ipc/message.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union control_buffer {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(MESSAGE_MAX_FDS * sizeof(int))];
};

int message_send(int socket, const void *message, size_t size, const struct descriptors *passed)
{
    union control_buffer control = {.bytes = {0}};
    struct iovec data = {.iov_base = (void *)message, .iov_len = size};
    struct msghdr header = {.msg_iov = &data, .msg_iovlen = 1};

    if (passed && passed->count) {
        size_t fds_size = passed->count * sizeof(int);

        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(fds_size);
        memcpy(CMSG_DATA(&control.header), passed->fds, fds_size);
        header.msg_control = &control;
        header.msg_controllen = CMSG_SPACE(fds_size);
    }
    if (TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL)) >= 0)
        return 0;
    return errno == EPIPE ? -ECONNRESET : -errno;
}

int message_receive(int socket, void *message, size_t size, struct descriptors *passed)
{
    union control_buffer control;
    struct iovec data = {.iov_base = message, .iov_len = size};
    struct msghdr header = {.msg_iov = &data, .msg_iovlen = 1};

    if (passed) {
        passed->count = 0;
        header.msg_control = &control;
        header.msg_controllen = sizeof(control);
    }

    ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC | MSG_TRUNC));
    if (received < 0)
        return -errno;

    struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
    if (passed && rights && rights->cmsg_type == SCM_RIGHTS) {
        passed->count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(passed->fds, CMSG_DATA(rights), passed->count * sizeof(int));
    }
    if ((size_t)received == size)
        return passed && passed->count < MESSAGE_MAX_FDS && header.msg_flags & MSG_CTRUNC ? -EMFILE
                                                                                          : 0;
    if (passed)
        descriptors_close(passed);
    return received == 0 ? -ECONNRESET : -EPROTO;
}

void descriptors_close(struct descriptors *descriptors)
{
    while (descriptors->count)
        close(descriptors->fds[--descriptors->count]);
}
