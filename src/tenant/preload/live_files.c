#include "tenant/preload/live_files.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "ipc/client.h"
#include "params/tenant_spec.h"
#include "sysfs/sysfs.h"
#include "tenant/preload/next.h"
#include "tenant/preload/redirect.h"

#define TEXT_SIZE 48

static const struct sysfs_counter *find_counter(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(sysfs_counters); i++) {
        if (strcmp(name, sysfs_counters[i].name) == 0)
            return &sysfs_counters[i];
    }
    return NULL;
}

/* Returns what a file of this name holds while its port is down, or NULL for any other file. */
static const char *text_when_down(const char *name)
{
    if (strcmp(name, "state") == 0)
        return "1: DOWN";
    return strcmp(name, "phys_state") == 0 ? "3: Disabled" : NULL;
}

/*
 * Returns the name of the device that the file belongs to, or NULL if the file is not in the tree.
 * It asks /proc for the path, because the program may have used a relative path or a link.
 */
static const char *find_device(int fd, char path[PATH_MAX], bool *is_gid)
{
    char link[32];

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);

    ssize_t length = NEXT(readlink)(link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = '\0';
    if (!redirect_reverse(path) || strncmp(path, SYSFS_DEVICES "/", sizeof(SYSFS_DEVICES)) != 0)
        return NULL;

    char *device = path + sizeof(SYSFS_DEVICES);
    *is_gid = strstr(device, "/gids/");
    *strchrnul(device, '/') = '\0';
    return device;
}

static int ask_for_counter(int socket, const char *device, const struct sysfs_counter *counter,
                           char text[TEXT_SIZE])
{
    struct reason reason;
    struct status status;

    if (client_read_status(socket, &status, &reason))
        return -EIO;
    status_free(&status);
    for (uint32_t i = 0; i < status.header.port_count; i++) {
        if (!status.ports[i].is_real && strcmp(status.ports[i].device, device) == 0) {
            snprintf(text, TEXT_SIZE, "%" PRIu64, sysfs_counter_value(counter, &status.totals[i]));
            return 0;
        }
    }
    return -ENODEV;
}

static int describe(int socket, const char *device, struct reply *reply)
{
    struct request request = {.type = REQUEST_DESCRIBE_DEVICE};

    for (; client_call(socket, &request, NULL, reply, NULL) == 0; request.handle++) {
        if (strcmp(reply->device.name, device) == 0)
            return 0;
    }
    return -ENODEV;
}

static int ask_for_gid(int socket, const char *device, size_t index, char text[TEXT_SIZE])
{
    struct reply reply;

    if (index >= LIMIT_GIDS || describe(socket, device, &reply))
        return -ENODEV;
    sysfs_format_identifier(&reply.device.gids[index], sizeof(union ibv_gid), text);
    return 0;
}

/*
 * An injected fault takes a port down for one tenant, so the question is asked as the process's
 * tenant. As for ibv_query_port(), a port whose daemon has gone is down too.
 */
static bool is_down(const char *device)
{
    struct tenant_spec spec;
    struct reason reason;
    struct reply reply;
    int socket = client_connect(&reason);

    if (socket < 0)
        return socket == -ECONNREFUSED;

    bool has_fault = !tenant_spec_import(&spec, &reason) && !client_join(socket, &spec, &reason) &&
                     !describe(socket, device, &reply) && reply.number;
    close(socket);
    return has_fault;
}

static int replace_contents(int fd, const char *text)
{
    int file = memfd_create("counter", MFD_CLOEXEC);

    if (file < 0)
        return -errno;

    int flags = fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0;
    int error =
        dprintf(file, "%s\n", text) < 0 || lseek(file, 0, SEEK_SET) || dup3(file, fd, flags) < 0
            ? -errno
            : 0;
    close(file);
    return error;
}

/* Not inlined, so that opening any other file does not need this large stack frame. */
__attribute__((noinline)) static int refresh(const char *name, int fd)
{
    const struct sysfs_counter *counter = find_counter(name);
    char path[PATH_MAX], text[TEXT_SIZE];
    struct reason reason;
    bool is_gid;
    const char *device = find_device(fd, path, &is_gid);

    if (device && text_when_down(name))
        return is_down(device) ? replace_contents(fd, text_when_down(name)) : 0;
    if (!device || (!counter && !is_gid))
        return 0;

    int socket = client_connect(&reason);
    if (socket < 0)
        return -EIO;

    int error = counter ? ask_for_counter(socket, device, counter, text)
                        : ask_for_gid(socket, device, strtoul(name, NULL, 10), text);
    close(socket);
    return error ? error : replace_contents(fd, text);
}

int live_file_refresh(const char *path, int fd)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;

    if (likely(!find_counter(name) && !text_when_down(name) &&
               !(isdigit((unsigned char)*name) && client_endpoint())))
        return 0;

    int saved_errno = errno, error = refresh(name, fd);
    errno = saved_errno;
    return error;
}
