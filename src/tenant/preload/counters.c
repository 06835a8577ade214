#include "tenant/preload/counters.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "abi/client.h"
#include "abi/sysfs.h"
#include "tenant/preload/next.h"
#include "tenant/preload/view.h"

static const struct sysfs_counter *find_by_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    for (size_t i = 0; i < ARRAY_SIZE(sysfs_counters); i++) {
        if (strcmp(slash ? slash + 1 : path, sysfs_counters[i].name) == 0)
            return &sysfs_counters[i];
    }
    return NULL;
}

/* The kernel knows where the file lies, however the program came to it. NULL if not in the tree. */
static const char *find_device(int fd, char path[PATH_MAX])
{
    char link[32];

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);

    ssize_t length = NEXT(readlink)(link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = '\0';
    if (!view_disguise(path) || strncmp(path, SYSFS_DEVICES "/", sizeof(SYSFS_DEVICES)) != 0)
        return NULL;

    char *device = path + sizeof(SYSFS_DEVICES);
    *strchrnul(device, '/') = '\0';
    return device;
}

static int ask_daemon(const char *device, const struct sysfs_counter *counter, uint64_t *value)
{
    struct reason reason;
    struct status status;
    int socket = client_connect(&reason);

    if (socket < 0)
        return -EIO;

    int error = client_read_status(socket, &status, &reason);
    close(socket);
    if (error)
        return -EIO;
    status_free(&status);
    for (uint32_t i = 0; i < status.header.port_count; i++) {
        if (!status.ports[i].is_real && strcmp(status.ports[i].device, device) == 0) {
            *value = sysfs_counter_value(counter, &status.totals[i]);
            return 0;
        }
    }
    return -ENODEV;
}

static int replace_contents(int fd, uint64_t value)
{
    int file = memfd_create("counter", MFD_CLOEXEC);

    if (file < 0)
        return -errno;

    int flags = fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0;
    int error = dprintf(file, "%" PRIu64 "\n", value) < 0 || lseek(file, 0, SEEK_SET) ||
                        dup3(file, fd, flags) < 0
                    ? -errno
                    : 0;
    close(file);
    return error;
}

/* Apart, so that opening any other file takes none of this stack. */
__attribute__((noinline)) static int refresh(const struct sysfs_counter *counter, int fd)
{
    int saved_errno = errno;
    char path[PATH_MAX];
    uint64_t value;
    const char *device = find_device(fd, path);
    int error = device ? ask_daemon(device, counter, &value) : 0;

    if (device && !error)
        error = replace_contents(fd, value);
    errno = saved_errno;
    return error;
}

int counters_refresh(const char *path, int fd)
{
    const struct sysfs_counter *counter = find_by_name(path);

    return likely(!counter) ? 0 : refresh(counter, fd);
}
