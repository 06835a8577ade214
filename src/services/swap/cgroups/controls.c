#include "services/swap/cgroups/controls.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "services/swap/cgroups/weights.h"

#define PATH_SIZE (sizeof(CGROUP_ROOT) + CGROUP_PATH_SIZE + 32)
#define NBD_QUEUE_DEPTH "128"

struct queue_setting {
    const char *file, *value;
};

static int write_file(const char *path, const char *value, struct reason *reason)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    int error = fd < 0 || write(fd, value, strlen(value)) < 0 ? -errno : 0;

    if (fd >= 0)
        close(fd);
    return error ? reason_set(reason, error, "cannot write '%s' to %s: %s", value, path,
                              strerror(-error))
                 : 0;
}

dev_t controls_device_number(const char *device)
{
    struct stat status;

    return stat(device, &status) == 0 && S_ISBLK(status.st_mode) ? status.st_rdev : 0;
}

static const char *queue_file(char path[PATH_SIZE], const char *device, const char *file)
{
    snprintf(path, PATH_SIZE, "/sys/block%s/queue/%s", strrchr(device, '/'), file);
    return path;
}

static int set_queue(const char *device, const struct queue_setting *settings,
                     struct reason *reason)
{
    char path[PATH_SIZE];
    int error = 0;

    for (; !error && settings->file; settings++)
        error = write_file(queue_file(path, device, settings->file), settings->value, reason);
    return error;
}

static bool is_under_bfq(const char *device)
{
    char path[PATH_SIZE];

    return access(queue_file(path, device, "iosched/max_budget"), F_OK) == 0;
}

static int reset_queue(const char *device, struct reason *reason)
{
    static const struct queue_setting settings[] = {
        {"scheduler", "none"}, {"nr_requests", NBD_QUEUE_DEPTH}, {"scheduler", "mq-deadline"}, {0}};

    return set_queue(device, settings, reason);
}

int controls_queue_by_cgroup(const char *device, unsigned depth, struct reason *reason)
{
    char depth_text[16];
    const struct queue_setting settings[] = {
        /* Without an I/O scheduler, nr_requests sets the driver's depth, which then stays. */
        {"scheduler", "none"},
        {"nr_requests", depth_text},
        {"scheduler", "bfq"},
        /* BFQ must neither idle the device nor favour new processes. */
        {"iosched/slice_idle", "0"},
        {"iosched/low_latency", "0"},
        {0},
    };

    snprintf(depth_text, sizeof(depth_text), "%u", depth);

    int error = set_queue(device, settings, reason);
    if (error && !is_under_bfq(device))
        reset_queue(device, &(struct reason){0});
    return error;
}

int controls_restore_queue(const char *device, struct reason *reason)
{
    return is_under_bfq(device) ? reset_queue(device, reason) : 0;
}

int controls_limit_requests(const char *device, unsigned size_bytes, struct reason *reason)
{
    char kibibytes[16], sectors[16];
    const struct queue_setting settings[] = {
        {"max_sectors_kb", kibibytes},
        {is_under_bfq(device) ? "iosched/max_budget" : NULL, sectors},
        {0},
    };

    snprintf(kibibytes, sizeof(kibibytes), "%u", size_bytes >> 10);
    snprintf(sectors, sizeof(sectors), "%u", size_bytes >> 9);
    return set_queue(device, settings, reason);
}

/* The path of a file in the cgroup that the first `length` bytes of `cgroup` name. */
static const char *file_of(char path[PATH_SIZE], const char *cgroup, size_t length,
                           const char *file)
{
    snprintf(path, PATH_SIZE, CGROUP_ROOT "%.*s/%s", (int)length, cgroup, file);
    return path;
}

/*
 * Returns zero if there is no such file. The inode number of a cgroup's folder is the cgroup's ID.
 */
static uint64_t inode_of(const char *cgroup, const char *file)
{
    char path[PATH_SIZE];
    struct stat status;

    return stat(file_of(path, cgroup, strlen(cgroup), file), &status) ? 0 : status.st_ino;
}

static int enable_controllers(const char *cgroup, struct reason *reason)
{
    char path[PATH_SIZE];
    int error = 0;

    for (const char *end = cgroup; !error && *end; end = strchrnul(end + 1, '/'))
        error = write_file(file_of(path, cgroup, end - cgroup, "cgroup.subtree_control"),
                           "+memory +io", reason);
    return error;
}

int controls_find_cgroup(const char *cgroup, struct cgroup_identity *identity,
                         struct reason *reason)
{
    int error;

    *identity = (struct cgroup_identity){0};
    if (!inode_of("", "cgroup.controllers"))
        return reason_set(reason, -ENOTSUP, "cgroup v2 is not mounted at " CGROUP_ROOT);
    if (!inode_of(cgroup, "cgroup.controllers"))
        return reason_set(reason, -ENOENT, "the cgroup does not exist yet");
    if ((!inode_of(cgroup, "io.stat") || !inode_of(cgroup, "memory.stat")) &&
        (error = enable_controllers(cgroup, reason)))
        return error;
    *identity = (struct cgroup_identity){inode_of(cgroup, "."), inode_of(cgroup, "io.stat")};
    return 0;
}

int controls_set_weights(const char *device, const char *cgroup, const struct app_table *app_table,
                         struct reason *reason)
{
    dev_t number = controls_device_number(device);
    int error = 0;

    for (const char *end = cgroup; !error && *end;) {
        char path[PATH_SIZE], weight[16] = "default", line[48];

        end = strchrnul(end + 1, '/');
        if (app_table)
            snprintf(weight, sizeof(weight), "%u",
                     weights_for_bfq(app_table, cgroup, end - cgroup));
        snprintf(line, sizeof(line), "%u:%u %s", major(number), minor(number), weight);
        error = write_file(file_of(path, cgroup, end - cgroup, "io.bfq.weight"), line, reason);
    }
    return error;
}
