#include "tenant/preload/cm_device.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

#include "abi/cm_protocol.h"
#include "ipc/client.h"
#include "params/tenant_spec.h"
#include "sysfs/devices.h"
#include "sysfs/sysfs.h"
#include "tenant/preload/marked_fds.h"
#include "tenant/preload/next.h"

#define NODE SYSFS_NODES "/" SYSFS_CM_NAME
/* A daemon that dies closes all of its sockets within this time. */
#define HANG_UP_WAIT_MS 1000

static struct marked_fds channels;
static _Atomic dev_t node_number;

static const char *chosen_device(void)
{
    const char *name = getenv(CM_DEVICE_VARIABLE);

    return name && *name ? name : NULL;
}

bool cm_device_is_emulated(const char *path)
{
    return strcmp(path, NODE) == 0 && (chosen_device() || client_endpoint() ||
                                       NEXT(access)(NODE, F_OK) != 0 || !real_devices_exist());
}

/*
 * If the kernel has an rdma_cm, librdmacm reads its device number and checks the opened file for
 * it.
 */
static dev_t read_node_number(void)
{
    char text[32] = "", *minor;
    int fd = NEXT(open)("/sys/class/misc/" SYSFS_CM_NAME "/dev", O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return 0;

    ssize_t length = read(fd, text, sizeof(text) - 1);
    unsigned long major = strtoul(text, &minor, 10);
    close(fd);
    return length > 0 && *minor ? makedev(major, strtoul(minor + 1, NULL, 10)) : 0;
}

static int record_fd(int fd)
{
    if (!channels.inodes)
        node_number = read_node_number();
    return marked_fds_add(&channels, fd);
}

bool cm_device_owns_fd(int fd)
{
    return marked_fds_find(&channels, fd);
}

void cm_device_fix_stat(int fd, struct stat *status)
{
    if (marked_fds_match(&channels, fd, status)) {
        status->st_mode = S_IFCHR | 0666;
        status->st_rdev = node_number;
    }
}

/* Returns the index of the device that the variable names, by default the first. */
static int find_device(int socket, struct reason *reason)
{
    struct request request = {.type = REQUEST_DESCRIBE_DEVICE};
    const char *name = chosen_device();
    struct reply reply;

    if (!name)
        return 0;
    for (; client_call(socket, &request, NULL, &reply, NULL) == 0; request.handle++) {
        if (strcmp(reply.device.name, name) == 0)
            return (int)request.handle;
    }
    if (request.handle == 0)
        return reason_set(reason, -ENODEV, CM_DEVICE_VARIABLE " is '%.100s', but " DEVICE_NONE_TEXT,
                          name);
    return reason_set(reason, -ENODEV,
                      CM_DEVICE_VARIABLE " is '%.100s': give the name of a software device", name);
}

/*
 * A sandbox may forbid these sockets, which is no error. Only a lack of descriptors or memory is.
 */
static int open_sockets(struct descriptors *sockets)
{
    for (enum cm_socket kind = 0; kind < CM_SOCKET_COUNT; kind++) {
        int fd = cm_socket_open(kind);

        if (fd < 0) {
            descriptors_close(sockets);
            return is_shortage(fd) || fd == -ENOBUFS ? fd : 0;
        }
        sockets->fds[sockets->count++] = fd;
    }
    return 0;
}

static int become_channel(int socket, struct reason *reason)
{
    struct descriptors sockets = {0};
    struct tenant_spec spec;
    struct reply reply;
    int error = tenant_spec_import(&spec, reason);

    if (!error)
        error = client_join(socket, &spec, reason);

    int device = error ? error : find_device(socket, reason);
    if (device < 0)
        return device;
    *reply.reason.text = '\0';
    error = open_sockets(&sockets);
    if (!error)
        error = client_call(socket, &(struct request){.type = REQUEST_OPEN_CM, .handle = device},
                            &sockets, &reply, NULL);
    descriptors_close(&sockets);
    if (!error && !(error = record_fd(socket)))
        return 0;
    return reason_set(reason, error, "cannot open rdma_cm: %.250s",
                      *reply.reason.text ? reply.reason.text : strerror(-error));
}

/* A program that uses real devices and probes for the kernel's rdma_cm has not asked for ours. */
static bool is_probe_for_kernel(int error)
{
    return (error == -ENODEV || error == -ECONNREFUSED) && !chosen_device() && !client_endpoint() &&
           real_devices_can_be_opened();
}

int cm_device_open(int flags)
{
    struct reason reason;
    int socket = client_connect(&reason);
    int error = socket < 0 ? socket : become_channel(socket, &reason);

    if (error) {
        if (socket >= 0)
            close(socket);
        if (is_probe_for_kernel(error))
            return -ENOENT;
        log_line("%s", reason.text);
        return error == -ECONNREFUSED ? -ENODEV : error;
    }
    /* It is always close-on-exec, because the next program would not recognize it as a channel. */
    fcntl(socket, F_SETFL, flags & O_NONBLOCK);
    return socket;
}

/* Returns an error of the transport. The command's own error is in the reply. */
static int exchange(int fd, const struct cm_request *request, struct cm_reply *reply)
{
    int pair[2], error;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
        return -errno;

    struct descriptors reply_to = {.fds = {pair[1]}, .count = 1};
    while ((error = message_send(fd, request, sizeof(*request), &reply_to)) == -EAGAIN)
        poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
    close(pair[1]);
    if (!error)
        error = message_receive(pair[0], reply, sizeof(*reply), NULL);
    close(pair[0]);
    if (error != -ECONNRESET)
        return error;
    /*
     * If the daemon is still alive, it had no free descriptor in which to receive the reply socket.
     */
    return poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, HANG_UP_WAIT_MS) ? -EIO
                                                                                     : -ENOMEM;
}

/* The daemon keeps bytes queued on the channel while an event waits, which makes it readable. */
static void take_tokens(int fd, unsigned count)
{
    char token;

    while (count--)
        recv(fd, &token, sizeof(token), MSG_DONTWAIT);
}

static int call(int fd, const struct cm_request *request, struct cm_reply *reply)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

    int error = exchange(fd, request, reply);
    if (!error) {
        take_tokens(fd, reply->stale_tokens);
        take_tokens((int)request->in.migrate_id.fd, reply->stale_source_tokens);
    }
    pthread_setcancelstate(cancel_state, NULL);
    return error ? error : reply->error;
}

/*
 * Peeking honours O_NONBLOCK, SA_RESTART and cancellation, just as a wait on the real device does.
 */
static int await_event(int fd, const struct cm_request *request, struct cm_reply *reply)
{
    for (;;) {
        char token;

        if (recv(fd, &token, sizeof(token), MSG_PEEK) < 0)
            return errno == ECONNRESET ? -EIO : -errno;

        int error = call(fd, request, reply);
        if (error != -EAGAIN || (fcntl(fd, F_GETFL) & O_NONBLOCK))
            return error;
    }
}

static void close_duplicate(void *fd)
{
    close(*(int *)fd);
}

/*
 * Waits on a duplicate, because another thread may close the descriptor meanwhile. The kernel too
 * holds a reference to the file while it waits.
 */
static int get_event(int fd, const struct cm_request *request, struct cm_reply *reply)
{
    int duplicate = fcntl(fd, F_DUPFD_CLOEXEC, 0), error;

    if (duplicate < 0)
        return -errno;
    pthread_cleanup_push(close_duplicate, &duplicate);
    error = await_event(duplicate, request, reply);
    pthread_cleanup_pop(true);
    return error;
}

static int execute(int fd, struct cm_request *request, struct cm_reply *reply)
{
    const struct rdma_ucm_set_option *option = &request->in.set_option;
    int error;

    switch (request->command) {
    case RDMA_USER_CM_CMD_GET_EVENT:
        return get_event(fd, request, reply);
    case RDMA_USER_CM_CMD_SET_OPTION:
        if (!option->optval)
            return -EFAULT;
        memcpy(&request->option, (const void *)(uintptr_t)option->optval,
               min_u64(option->optlen, sizeof(request->option)));
        return call(fd, request, reply);
    case RDMA_USER_CM_CMD_MIGRATE_ID:
        return cm_device_owns_fd((int)request->in.migrate_id.fd) ? call(fd, request, reply)
                                                                 : -EINVAL;
    case RDMA_USER_CM_CMD_DESTROY_ID:
    case RDMA_USER_CM_CMD_LEAVE_MCAST:
        error = call(fd, request, reply);
        return error == -EIO ? 0 : error; /* The object has gone with the daemon. */
    default:
        return call(fd, request, reply);
    }
}

int cm_device_write(int fd, const void *command, size_t size)
{
    struct rdma_ucm_cmd_hdr header;
    struct cm_request request;
    struct cm_reply reply;

    if (size < sizeof(header))
        return -EINVAL;
    memcpy(&header, command, sizeof(header));
    if (header.in > size - sizeof(header))
        return -EINVAL;

    /* An older or newer librdmacm has shorter or longer commands and responses. */
    memset(&request, 0, sizeof(request));
    memset(&reply, 0, sizeof(reply));
    request.command = header.cmd;
    memcpy(&request.in, (const char *)command + sizeof(header),
           min_u64(header.in, sizeof(request.in)));

    /* Every other command that has a response starts with its address. */
    uint64_t response = header.cmd == RDMA_USER_CM_CMD_CREATE_ID ? request.in.create_id.response
                                                                 : request.in.get_event.response;
    if (header.out && !response)
        return -EFAULT;

    int error = execute(fd, &request, &reply);
    if (!error && header.out)
        memcpy((void *)(uintptr_t)response, &reply.out, min_u64(header.out, sizeof(reply.out)));
    return error;
}
