#include "sysfs/devices.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sysfs/sysfs.h"

bool device_name_is_valid(const char *name)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
    size_t length = strnlen(name, LIMIT_NAME_SIZE);

    return length > 0 && length < LIMIT_NAME_SIZE && strspn(name, allowed) == length &&
           !strchr("-.", *name);
}

int device_name_parse(const char *text, char name[LIMIT_NAME_SIZE], struct reason *reason)
{
    if (!device_name_is_valid(text))
        return reason_set(reason, -EINVAL, "give the name of a device, such as fv0");
    snprintf(name, LIMIT_NAME_SIZE, "%s", text);
    return 0;
}

const struct device_speed *device_speed_of(uint64_t link_rate_bps)
{
    static const struct device_speed speeds[] = {
        {10, 1, 4, "1X QDR"},    {25, 1, 32, "1X EDR"},  {40, 2, 4, "4X QDR"},
        {50, 1, 64, "1X HDR"},   {100, 2, 32, "4X EDR"}, {200, 2, 64, "4X HDR"},
        {400, 2, 128, "4X NDR"},
    };
    size_t i = link_rate_bps ? 0 : ARRAY_SIZE(speeds) - 1;

    while (i + 1 < ARRAY_SIZE(speeds) && speeds[i].gbps * UINT64_C(1000000000) < link_rate_bps)
        i++;
    return &speeds[i];
}

/* Bypasses libc, because under `fairverbs run` the preload adds the software devices. */
static int open_real_folder(const char *path)
{
    return (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

bool real_port_exists(const char *device, uint32_t port_number)
{
    char path[2 * LIMIT_NAME_SIZE];

    snprintf(path, sizeof(path), SYSFS_CLASS "/%s/ports/%u", device, port_number);

    int fd = open_real_folder(path);
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

static bool has_entries(const char *path)
{
    int fd = open_real_folder(path);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    const struct dirent *entry;

    if (!folder) {
        if (fd >= 0)
            close(fd);
        return false;
    }
    while ((entry = readdir(folder)) && entry->d_name[0] == '.')
        continue;

    bool exist = entry;
    closedir(folder);
    return exist;
}

bool real_devices_exist(void)
{
    return has_entries(SYSFS_CLASS);
}

bool real_device_files_exist(void)
{
    return has_entries(SYSFS_NODES);
}
