/*
 * The hooks of the socket calls, which serve NETLINK_RDMA. On any other socket, each hook goes
 * straight to libc. The hooks run on any thread.
 */
#include <linux/netlink.h>

#include "tenant/preload/hook.h"
#include "tenant/preload/netlink_socket.h"
#include "tenant/preload/next.h"

void __chk_fail(void) __attribute__((noreturn));

HOOK(int, socket, (int domain, int type, int protocol))
{
    return domain == AF_NETLINK && protocol == NETLINK_RDMA ? netlink_socket_open(type)
                                                            : NEXT(socket)(domain, type, protocol);
}

HOOK(ssize_t, sendmsg, (int fd, const struct msghdr *message, int flags))
{
    return netlink_socket_owns_fd(fd) ? netlink_socket_send(fd, message, flags)
                                      : NEXT(sendmsg)(fd, message, flags);
}

HOOK(ssize_t, recvmsg, (int fd, struct msghdr *message, int flags))
{
    return netlink_socket_owns_fd(fd) ? netlink_socket_receive(fd, message, flags)
                                      : NEXT(recvmsg)(fd, message, flags);
}

static ssize_t send_buffer(int fd, struct iovec bytes, int flags, const struct sockaddr *to,
                           socklen_t to_size)
{
    struct msghdr message = {
        .msg_name = (void *)to, .msg_namelen = to_size, .msg_iov = &bytes, .msg_iovlen = 1};

    return netlink_socket_send(fd, &message, flags);
}

static ssize_t receive_buffer(int fd, struct iovec bytes, int flags, struct sockaddr *from,
                              socklen_t *from_size)
{
    struct msghdr message = {
        .msg_name = from, .msg_namelen = from ? *from_size : 0, .msg_iov = &bytes, .msg_iovlen = 1};
    ssize_t size = netlink_socket_receive(fd, &message, flags);

    if (size >= 0 && from)
        *from_size = message.msg_namelen;
    return size;
}

HOOK(ssize_t, send, (int fd, const void *bytes, size_t size, int flags))
{
    return netlink_socket_owns_fd(fd)
               ? send_buffer(fd, (struct iovec){(void *)bytes, size}, flags, NULL, 0)
               : NEXT(send)(fd, bytes, size, flags);
}

HOOK(ssize_t, sendto,
     (int fd, const void *bytes, size_t size, int flags, const struct sockaddr *to,
      socklen_t to_size))
{
    return netlink_socket_owns_fd(fd)
               ? send_buffer(fd, (struct iovec){(void *)bytes, size}, flags, to, to_size)
               : NEXT(sendto)(fd, bytes, size, flags, to, to_size);
}

HOOK(ssize_t, recv, (int fd, void *bytes, size_t size, int flags))
{
    return netlink_socket_owns_fd(fd)
               ? receive_buffer(fd, (struct iovec){bytes, size}, flags, NULL, NULL)
               : NEXT(recv)(fd, bytes, size, flags);
}

HOOK(ssize_t, recvfrom,
     (int fd, void *bytes, size_t size, int flags, struct sockaddr *from, socklen_t *from_size))
{
    return netlink_socket_owns_fd(fd)
               ? receive_buffer(fd, (struct iovec){bytes, size}, flags, from, from_size)
               : NEXT(recvfrom)(fd, bytes, size, flags, from, from_size);
}

/* A program that was built with _FORTIFY_SOURCE calls these two functions. */

HOOK(ssize_t, __recv_chk, (int fd, void *bytes, size_t size, size_t room, int flags))
{
    if (size > room)
        __chk_fail();
    return hook_recv(fd, bytes, size, flags);
}

HOOK(ssize_t, __recvfrom_chk,
     (int fd, void *bytes, size_t size, size_t room, int flags, struct sockaddr *from,
      socklen_t *from_size))
{
    if (size > room)
        __chk_fail();
    return hook_recvfrom(fd, bytes, size, flags, from, from_size);
}
