/*
 * Adds the software devices to NETLINK_RDMA.
 *
 * The program gets a real netlink socket, so bind(), setsockopt(), poll() and the like need no
 * hook. It is the kernel's NETLINK_RDMA socket, and every request about a real device goes there
 * unchanged. If the kernel has no RDMA support, a NETLINK_ROUTE socket stands in.
 *
 * A request about a software device is answered in this process (nldev.h). The answer waits in
 * memory, and a token takes its place in the socket: the kernel's acknowledgement of an NLMSG_NOOP.
 * A receive that finds the token at the head of the socket returns the answer's next message. The
 * token therefore makes the socket readable, and keeps all answers in the order of their requests.
 *
 * Any thread may call these functions. One mutex covers the waiting answers.
 */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

/* Like socket(AF_NETLINK, type, NETLINK_RDMA). */
int netlink_socket_open(int type);

/* It costs one load in a process that has opened no such socket, and preserves errno. */
bool netlink_socket_owns_fd(int fd);

/* Like sendmsg() and recvmsg(), for such a socket. */
ssize_t netlink_socket_send(int fd, const struct msghdr *message, int flags);
ssize_t netlink_socket_receive(int fd, struct msghdr *message, int flags);
