#include "tenant/preload/netlink_socket.h"

#include <errno.h>
#include <stdalign.h>
#include <stdlib.h>

#include "base/list.h"
#include "sysfs/devices.h"
#include "sysfs/sysfs.h"
#include "tenant/preload/hook.h"
#include "tenant/preload/marked_fds.h"
#include "tenant/preload/next.h"
#include "tenant/preload/nldev.h"
#include "tenant/preload/redirect.h"

/* The sequence number of a token. */
#define TOKEN_MAGIC 0x46564e4c
/* No request about a software device comes near this size. */
#define MAX_REQUEST_BYTES (4 * KIB)

struct token {
    struct nlmsghdr header;
    struct nlmsgerr acknowledgement;
};

struct waiting_answer {
    struct list link;
    int fd;
    ino_t inode;
    uint8_t *bytes;
    size_t size, offset; /* The messages before `offset` have been received. */
};

static struct marked_fds sockets;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list answers = {&answers, &answers}; /* Of all sockets, oldest first. */

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void prepare_for_forks(void)
{
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

static bool has_software_devices(void)
{
    char path[PATH_MAX];

    return redirect_find_counterpart(SYSFS_CLASS, path) && NEXT(access)(path, F_OK) == 0;
}

/*
 * Where netlink fails, libibverbs finds real devices in sysfs. A stand-in would give libibverbs a
 * list without those devices, so there is no stand-in where they may exist.
 */
static bool may_stand_in(int cause)
{
    return cause == EPROTONOSUPPORT && !getenv("SYSFS_PATH") && !real_devices_exist();
}

int netlink_socket_open(int type)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved_errno = errno;
    bool is_needed = has_software_devices();
    int fd = NEXT(socket)(AF_NETLINK, type, NETLINK_RDMA), cause = errno;

    if (fd < 0 && is_needed && may_stand_in(cause))
        fd = NEXT(socket)(AF_NETLINK, type, NETLINK_ROUTE);
    if (fd < 0)
        return fail(-cause);

    int error = is_needed ? marked_fds_add(&sockets, fd) : 0;
    if (error) {
        close(fd);
        return fail(error);
    }
    pthread_once(&once, prepare_for_forks);
    errno = saved_errno;
    return fd;
}

bool netlink_socket_owns_fd(int fd)
{
    return marked_fds_find(&sockets, fd);
}

static bool reaches_kernel_rdma(int fd)
{
    int protocol = 0;

    getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof(protocol)});
    return protocol == NETLINK_RDMA;
}

/* Binds the socket first if necessary, as a send would. */
static uint32_t port_id_of(int fd)
{
    struct sockaddr_nl address = {.nl_family = AF_NETLINK};
    struct sockaddr *generic = (struct sockaddr *)&address;

    getsockname(fd, generic, &(socklen_t){sizeof(address)});
    if (!address.nl_pid && bind(fd, generic, sizeof(address)) == 0)
        getsockname(fd, generic, &(socklen_t){sizeof(address)});
    return address.nl_pid;
}

static void free_answer(struct waiting_answer *answer)
{
    list_remove(&answer->link);
    free(answer->bytes);
    free(answer);
}

/* Takes over the answer's bytes. Also frees the answers whose sockets have been closed. */
static int queue_answer(int fd, const struct netlink_answer *built)
{
    struct nlmsghdr noop = {sizeof(noop), NLMSG_NOOP, NLM_F_REQUEST | NLM_F_ACK, TOKEN_MAGIC, 0};
    struct waiting_answer *answer = built->lacks_memory ? NULL : malloc(sizeof(*answer));

    if (!answer) {
        free(built->bytes);
        return -ENOBUFS;
    }
    *answer = (struct waiting_answer){.fd = fd,
                                      .inode = marked_fds_find(&sockets, fd),
                                      .bytes = built->bytes,
                                      .size = built->size};
    take_lock();
    list_for_each (old, &answers, struct waiting_answer, link) {
        if (marked_fds_find(&sockets, old->fd) != old->inode)
            free_answer(old);
    }
    list_append(&answers, &answer->link);

    int error = NEXT(sendto)(fd, &noop, sizeof(noop), 0, NULL, 0) < 0 ? -errno : 0;
    if (error)
        free_answer(answer);
    drop_lock();
    return error;
}

static int send_request(int fd, const struct nlmsghdr *request, int flags)
{
    struct netlink_answer answer = {.request = *request};

    answer.request.nlmsg_pid = port_id_of(fd);

    bool is_for_kernel = nldev_answer(&answer, request, reaches_kernel_rdma(fd));
    int error = answer.size || answer.lacks_memory ? queue_answer(fd, &answer) : 0;
    if (!error && is_for_kernel &&
        NEXT(sendto)(fd, request, request->nlmsg_len, flags, NULL, 0) < 0)
        error = -errno;
    return error;
}

/* Returns the size of the message, or zero if the message is too long for the buffer. */
static size_t gather(const struct msghdr *message, uint8_t buffer[MAX_REQUEST_BYTES])
{
    size_t size = 0;

    for (const struct iovec *part = message->msg_iov; part < message->msg_iov + message->msg_iovlen;
         size += part++->iov_len) {
        if (part->iov_len > MAX_REQUEST_BYTES - size)
            return 0;
        if (part->iov_len)
            memcpy(buffer + size, part->iov_base, part->iov_len);
    }
    return size;
}

static bool is_addressed_to_kernel(const struct msghdr *message)
{
    const struct sockaddr_nl *to = message->msg_name;

    return !to || !message->msg_namelen ||
           (message->msg_namelen >= sizeof(*to) && !to->nl_pid && !to->nl_groups);
}

ssize_t netlink_socket_send(int fd, const struct msghdr *message, int flags)
{
    alignas(struct nlmsghdr) uint8_t buffer[MAX_REQUEST_BYTES];
    size_t size = is_addressed_to_kernel(message) ? gather(message, buffer) : 0;
    int saved_errno = errno, cancel_state, error = 0, left = (int)size;

    if (!size)
        return NEXT(sendmsg)(fd, message, flags);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    for (const struct nlmsghdr *request = (struct nlmsghdr *)buffer;
         !error && NLMSG_OK(request, left); request = NLMSG_NEXT(request, left))
        error = send_request(fd, request, flags);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return error ? fail(error) : (ssize_t)size;
}

/* Delivers one netlink message as recvmsg() would deliver a datagram from the kernel. */
static ssize_t scatter(const struct nlmsghdr *from, struct msghdr *message, int flags)
{
    const struct sockaddr_nl kernel = {.nl_family = AF_NETLINK};
    size_t copied = 0;

    for (size_t i = 0; i < message->msg_iovlen; i++) {
        size_t size = min_u64(message->msg_iov[i].iov_len, from->nlmsg_len - copied);

        if (size)
            memcpy(message->msg_iov[i].iov_base, (const uint8_t *)from + copied, size);
        copied += size;
    }
    if (message->msg_name) {
        memcpy(message->msg_name, &kernel, min_u64(message->msg_namelen, sizeof(kernel)));
        message->msg_namelen = sizeof(kernel);
    }
    message->msg_controllen = 0;
    message->msg_flags = copied < from->nlmsg_len ? MSG_TRUNC : 0;
    return flags & MSG_TRUNC ? from->nlmsg_len : (ssize_t)copied;
}

/* Returns -1 if no answer waits, which means that another thread has taken the answer. */
static ssize_t take_message(int fd, struct msghdr *message, int flags)
{
    ino_t inode = marked_fds_find(&sockets, fd);

    list_for_each (answer, &answers, struct waiting_answer, link) {
        if (answer->inode != inode)
            continue;

        const struct nlmsghdr *next = (const struct nlmsghdr *)(answer->bytes + answer->offset);
        ssize_t size = scatter(next, message, flags);
        if (!(flags & MSG_PEEK))
            answer->offset += next->nlmsg_len;
        if (answer->offset == answer->size) {
            NEXT(recvfrom)(fd, NULL, 0, MSG_DONTWAIT, NULL, NULL);
            free_answer(answer);
        }
        return size;
    }
    return -1;
}

/* The peek does any waiting, and so honours timeouts, signals and cancellation. */
ssize_t netlink_socket_receive(int fd, struct msghdr *message, int flags)
{
    struct token head;
    ssize_t size =
        NEXT(recvfrom)(fd, &head, sizeof(head), MSG_PEEK | (flags & MSG_DONTWAIT), NULL, NULL);
    int cancel_state;

    if (size < 0)
        return size;
    if (size != sizeof(head) || head.header.nlmsg_type != NLMSG_ERROR ||
        head.acknowledgement.msg.nlmsg_type != NLMSG_NOOP || head.header.nlmsg_seq != TOKEN_MAGIC)
        return NEXT(recvmsg)(fd, message, flags);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    take_lock();
    size = take_message(fd, message, flags);
    drop_lock();
    pthread_setcancelstate(cancel_state, NULL);
    return size < 0 ? NEXT(recvmsg)(fd, message, flags) : size;
}
