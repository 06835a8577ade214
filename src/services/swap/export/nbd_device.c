#include "services/swap/export/nbd_device.h"

#include <errno.h>
#include <fcntl.h>
#include <libmnl/libmnl.h>
#include <linux/capability.h>
#include <linux/genetlink.h>
#include <linux/nbd-netlink.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os/kernel_file.h"
#include "base/units.h"

/*
 * After a crash, the requests that were in flight wait this long. It is longer than the export
 * needs to give up on a dead server and turn to a replica.
 */
#define REQUEST_TIMEOUT_S 10
/* Requests wait for a successor until the device is detached. */
#define RECONNECT_TIMEOUT_S 864000
#define IDENTIFIER_PREFIX "fairverbs-swap:"
#define IDENTIFIER_SIZE (sizeof(IDENTIFIER_PREFIX) + 16 + SWAP_NAME_SIZE)

/* From the NBD protocol's fixed newstyle handshake. */
#define OPTION_MAGIC "IHAVEOPT"
#define FLAGS_FIXED_NEWSTYLE_NO_ZEROES 3
#define OPTION_EXPORT_NAME 1
#define GREETING_BYTES 18

/* The server's last message of the handshake. */
struct export_info {
    uint64_t size_bytes;
    uint16_t flags;
} __attribute__((packed));

struct request {
    alignas(struct nlmsghdr) char bytes[16 * KIB]; /* It has room for SWAP_CORES sockets. */
    struct nlmsghdr *header;
};

/* A number to take from a reply. */
struct wanted {
    uint16_t attribute;
    uint32_t value;
};

bool nbd_device_is_permitted(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    syscall(SYS_capget, &header, sets);
    return sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective & CAP_TO_MASK(CAP_SYS_ADMIN);
}

bool nbd_device_parse(const char *path, uint32_t *device)
{
    uint64_t number = 0;
    bool is_device = strncmp(path, NBD_DEVICE_PREFIX, strlen(NBD_DEVICE_PREFIX)) == 0 &&
                     !units_parse_count(path + strlen(NBD_DEVICE_PREFIX), 0, INT32_MAX, &number);

    *device = number;
    return is_device;
}

/* Returns a socket that is ready for requests, or a negative errno. */
static int open_connection(const struct nbd_target *target, struct export_info *info,
                           struct reason *reason)
{
    struct {
        uint32_t flags;
        char magic[8];
        uint32_t option, size;
        char name[SWAP_NAME_SIZE + sizeof(KERNEL_SUFFIX)];
    } choice = {htobe32(FLAGS_FIXED_NEWSTYLE_NO_ZEROES), .option = htobe32(OPTION_EXPORT_NAME)};
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char greeting[GREETING_BYTES];
    int length = snprintf(choice.name, sizeof(choice.name), "%s" KERNEL_SUFFIX, target->name);
    ssize_t size = choice.name + length - (char *)&choice;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    memcpy(choice.magic, OPTION_MAGIC, sizeof(choice.magic));
    choice.size = htobe32(length);
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", target->socket);
    errno = ECONNRESET;
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
        recv(fd, greeting, sizeof(greeting), MSG_WAITALL) == sizeof(greeting) &&
        send(fd, &choice, size, MSG_NOSIGNAL) == size &&
        recv(fd, info, sizeof(*info), MSG_WAITALL) == sizeof(*info))
        return fd;

    int error = reason_set(reason, -EIO, "cannot connect to the export at '%s': %s",
                           address.sun_path, strerror(errno));
    if (fd >= 0)
        close(fd);
    return error;
}

static void start_request(struct request *request, uint16_t family, uint8_t command)
{
    request->header = mnl_nlmsg_put_header(request->bytes);
    request->header->nlmsg_type = family;
    request->header->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
    *(struct genlmsghdr *)mnl_nlmsg_put_extra_header(request->header, sizeof(struct genlmsghdr)) =
        (struct genlmsghdr){command, NBD_GENL_VERSION, 0};
}

static int take_attribute(const struct nlattr *attribute, void *argument)
{
    struct wanted *wanted = argument;

    if (mnl_attr_get_type(attribute) == wanted->attribute)
        wanted->value = mnl_attr_get_payload_len(attribute) == sizeof(uint16_t)
                            ? mnl_attr_get_u16(attribute)
                            : mnl_attr_get_u32(attribute);
    return MNL_CB_OK;
}

static int take_reply(const struct nlmsghdr *reply, void *wanted)
{
    return mnl_attr_parse(reply, sizeof(struct genlmsghdr), take_attribute, wanted);
}

/* The replies overwrite the request. Returns 0 or a negative errno. */
static int send_request(struct request *request, struct wanted *wanted)
{
    struct mnl_socket *socket = mnl_socket_open2(NETLINK_GENERIC, SOCK_CLOEXEC);
    int result = socket && mnl_socket_sendto(socket, request->bytes, request->header->nlmsg_len) > 0
                     ? MNL_CB_OK
                     : MNL_CB_ERROR;

    while (result == MNL_CB_OK) {
        ssize_t size = mnl_socket_recvfrom(socket, request->bytes, sizeof(request->bytes));

        result =
            size < 0 ? MNL_CB_ERROR : mnl_cb_run(request->bytes, size, 0, 0, take_reply, wanted);
    }

    int error = result == MNL_CB_STOP ? 0 : -errno;
    if (socket)
        mnl_socket_close(socket);
    return error;
}

/* Looking up the driver's family also loads the driver. */
static int start_nbd_request(struct request *request, uint8_t command, struct reason *reason)
{
    struct wanted family = {CTRL_ATTR_FAMILY_ID, 0};

    start_request(request, GENL_ID_CTRL, CTRL_CMD_GETFAMILY);
    mnl_attr_put_strz(request->header, CTRL_ATTR_FAMILY_NAME, NBD_GENL_FAMILY_NAME);

    int error = send_request(request, &family);
    if (error)
        return reason_set(reason, -EIO,
                          "cannot reach the kernel's NBD driver: %s; try 'modprobe nbd'",
                          strerror(-error));
    start_request(request, family.value, command);
    return 0;
}

static void put_connections(struct nlmsghdr *header, const struct nbd_target *target,
                            const int *fds, uint32_t count)
{
    char identifier[IDENTIFIER_SIZE];
    struct nlattr *list = mnl_attr_nest_start(header, NBD_ATTR_SOCKETS);

    for (uint32_t i = 0; i < count; i++) {
        struct nlattr *item = mnl_attr_nest_start(header, NBD_SOCK_ITEM);

        mnl_attr_put_u32(header, NBD_SOCK_FD, fds[i]);
        mnl_attr_nest_end(header, item);
    }
    mnl_attr_nest_end(header, list);
    snprintf(identifier, sizeof(identifier), IDENTIFIER_PREFIX "%d:%s", target->state_id,
             target->name);
    mnl_attr_put_strz(header, NBD_ATTR_BACKEND_IDENTIFIER, identifier);
}

int nbd_device_connect(const struct nbd_target *target, uint32_t queues, uint32_t *device,
                       struct reason *reason)
{
    struct wanted index = {NBD_ATTR_INDEX, 0};
    struct export_info info = {0};
    struct request request;
    int fds[SWAP_CORES], error = start_nbd_request(&request, NBD_CMD_CONNECT, reason);
    uint32_t count = 0;

    while (!error && count < queues) {
        fds[count] = open_connection(target, &info, reason);
        if (fds[count] < 0)
            error = fds[count];
        else
            count++;
    }
    if (!error) {
        mnl_attr_put_u64(request.header, NBD_ATTR_SIZE_BYTES, be64toh(info.size_bytes));
        mnl_attr_put_u64(request.header, NBD_ATTR_BLOCK_SIZE_BYTES, SWAP_PAGE_BYTES);
        mnl_attr_put_u64(request.header, NBD_ATTR_SERVER_FLAGS, be16toh(info.flags));
        mnl_attr_put_u64(request.header, NBD_ATTR_TIMEOUT, REQUEST_TIMEOUT_S);
        mnl_attr_put_u64(request.header, NBD_ATTR_DEAD_CONN_TIMEOUT, RECONNECT_TIMEOUT_S);
        put_connections(request.header, target, fds, count);
        if ((error = send_request(&request, &index)))
            reason_set(reason, error, "the kernel will not connect an NBD device: %s",
                       strerror(-error));
    }
    while (count)
        close(fds[--count]);
    *device = index.value;
    return error;
}

/* Reads the identifier of the device's server. Returns 0, or a negative errno. */
static int read_identifier(uint32_t device, char identifier[IDENTIFIER_SIZE])
{
    char path[64];

    snprintf(path, sizeof(path), "/sys/block/nbd%u/backend", device);
    return kernel_file_read(AT_FDCWD, path, identifier, IDENTIFIER_SIZE);
}

static int state_of(const char *identifier)
{
    return strncmp(identifier, IDENTIFIER_PREFIX, strlen(IDENTIFIER_PREFIX)) == 0
               ? (int)strtol(identifier + strlen(IDENTIFIER_PREFIX), NULL, 10)
               : -1;
}

/*
 * The kernel compares identifiers only if the device has an identifier, and nbd-client sets none.
 * A failure for lack of memory, or of sysfs, proves nothing.
 */
static bool is_anothers(const struct nbd_target *target, uint32_t device)
{
    char identifier[IDENTIFIER_SIZE];
    int error = read_identifier(device, identifier);

    return error ? error == -ENOENT && access("/sys/block", F_OK) == 0
                 : state_of(identifier) != target->state_id;
}

int nbd_device_reconnect(const struct nbd_target *target, uint32_t device, struct reason *reason)
{
    if (is_anothers(target, device))
        return reason_set(reason, -ENODEV, NBD_DEVICE_PREFIX "%u is no longer this export's",
                          device);

    struct request request;
    int error = start_nbd_request(&request, NBD_CMD_RECONFIGURE, reason);
    int fd = error ? error : open_connection(target, &(struct export_info){0}, reason);

    if (fd < 0)
        return fd;
    mnl_attr_put_u32(request.header, NBD_ATTR_INDEX, device);
    put_connections(request.header, target, &fd, 1);
    error = send_request(&request, &(struct wanted){0});
    close(fd);
    if (!error)
        return 0;
    return reason_set(reason, error == -EINVAL ? -ENODEV : error,
                      "cannot reconnect " NBD_DEVICE_PREFIX "%u: %s", device, strerror(-error));
}

int nbd_device_disconnect(uint32_t device, struct reason *reason)
{
    struct request request;
    int error = start_nbd_request(&request, NBD_CMD_DISCONNECT, reason);

    if (error)
        return error;
    mnl_attr_put_u32(request.header, NBD_ATTR_INDEX, device);
    if ((error = send_request(&request, &(struct wanted){0})))
        reason_set(reason, error, "cannot disconnect " NBD_DEVICE_PREFIX "%u: %s", device,
                   strerror(-error));
    return error;
}

int nbd_device_find_state(uint32_t device)
{
    char identifier[IDENTIFIER_SIZE];

    read_identifier(device, identifier);
    return state_of(identifier);
}
