/*
 * Preload this library to send the kernel's uverbs interface to the emulated card.
 *
 * The rig's /dev/infiniband/uverbs0 is /dev/full. libibverbs finds that the file has no ioctl, and
 * falls back to writing its commands. Each write fails with ENOSPC, and this library then has the
 * card execute the command.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <rdma/ib_user_verbs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/un.h>
#include <unistd.h>

#include "ipc/message.h"
#include "protocol.h"

#define EXPORT __attribute__((visibility("default")))
#define NEXT(function) ((typeof(&(function)))dlsym(RTLD_NEXT, #function))
#define MAX_FDS 4096
#define PAGE_BYTES 4096
/* mlx5 puts the kind of mapping above the page's index, in the offset's page number. */
#define PAGE_INDEX_MASK 0xff

/* By the descriptor of the device file. A socket of zero marks any other file. */
static struct connection {
    int socket, doorbell_fd;
} connections[MAX_FDS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct connection *connection_of(int fd)
{
    return fd >= 0 && fd < MAX_FDS && connections[fd].socket ? &connections[fd] : NULL;
}

static int connect_to_card(struct connection *connection)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *path = getenv(CARD_VARIABLE);

    strncpy(address.sun_path, path ? path : "", sizeof(address.sun_path) - 1);
    *connection = (struct connection){socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), -1};
    return connect(connection->socket, (const struct sockaddr *)&address, sizeof(address)) ? -errno
                                                                                           : 0;
}

static uint64_t find_channel_inode(const struct ib_uverbs_cmd_hdr *header)
{
    struct stat status;

    return header->command == IB_USER_VERBS_CMD_CREATE_CQ &&
                   fstat(((const struct ib_uverbs_create_cq *)(header + 1))->comp_channel,
                         &status) == 0
               ? status.st_ino
               : 0;
}

static int execute(struct connection *connection, const struct ib_uverbs_cmd_hdr *header,
                   size_t size)
{
    struct card_request request = {.channel_inode = find_channel_inode(header)};
    size_t response_size = header->out_words * sizeof(uint32_t);
    struct descriptors passed;
    struct card_reply reply;

    if ((header->command & IB_USER_VERBS_CMD_FLAG_EXTENDED) || size > CARD_MESSAGE_BYTES ||
        response_size > CARD_MESSAGE_BYTES)
        return -EOPNOTSUPP;
    memcpy(request.command, header, size);

    int error = connection->socket ? 0 : connect_to_card(connection);
    if (error || (error = message_send(connection->socket, &request, sizeof(request), NULL)) ||
        (error = message_receive(connection->socket, &reply, sizeof(reply), &passed)))
        return error;
    /* Each response that has a descriptor starts with it. */
    if (passed.count > 0)
        memcpy(reply.response, passed.fds, sizeof(int));
    if (passed.count > 1)
        connection->doorbell_fd = passed.fds[1];
    /* Each command that has a response starts with its address. */
    if (!reply.error && response_size)
        memcpy(*(void *const *)(header + 1), reply.response, response_size);
    return (int)reply.error;
}

EXPORT ssize_t write(int fd, const void *buf, size_t n)
{
    ssize_t written = NEXT(write)(fd, buf, n);
    struct stat status;

    if (written >= 0 || errno != ENOSPC || fd >= MAX_FDS || fstat(fd, &status) ||
        status.st_rdev != makedev(1, 7))
        return written;
    pthread_mutex_lock(&lock);

    int error = execute(&connections[fd], buf, n);
    pthread_mutex_unlock(&lock);
    errno = -error;
    return error ? -1 : (ssize_t)n;
}

EXPORT void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
    if (connection_of(fd)) {
        fd = connections[fd].doorbell_fd;
        offset = (offset / PAGE_BYTES & PAGE_INDEX_MASK) * PAGE_BYTES;
    }
    return NEXT(mmap)(addr, len, prot, flags, fd, offset);
}

EXPORT int close(int fd)
{
    struct connection *connection = connection_of(fd);

    if (connection) {
        NEXT(close)(connection->socket);
        NEXT(close)(connection->doorbell_fd);
        connection->socket = 0;
    }
    return NEXT(close)(fd);
}
