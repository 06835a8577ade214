#include "host/ports/sysfs_tree.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sysfs/devices.h"
#include "sysfs/sysfs.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define TEXT_SIZE 256

/* Adds entries to the current `folder`. After the first error, further calls do nothing. */
struct tree_writer {
    int root;
    int folder;
    int error;
};

static void record_error(struct tree_writer *writer, int result)
{
    if (result < 0 && !writer->error)
        writer->error = -errno;
}

/*
 * Creates `parent`/`child` under the root, and makes it the current folder. `parent` is absolute.
 */
static void enter_folder(struct tree_writer *writer, const char *parent, const char *child)
{
    char path[TEXT_SIZE];

    if (writer->error)
        return;
    snprintf(path, sizeof(path), ".%s/%s/", parent, child);
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdirat(writer->root, path, 0755);
        *slash = '/';
    }
    if (writer->folder >= 0)
        close(writer->folder);
    writer->folder = openat(writer->root, path, FOLDER_FLAGS);
    record_error(writer, writer->folder);
}

static void add_file(struct tree_writer *writer, const char *name, const char *line)
{
    if (writer->error)
        return;

    int fd = openat(writer->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    record_error(writer, fd);
    if (fd < 0)
        return;
    record_error(writer, dprintf(fd, "%s\n", line));
    close(fd);
}

static void add_link(struct tree_writer *writer, const char *name, const char *target)
{
    if (!writer->error)
        record_error(writer, symlinkat(target, writer->folder, name));
}

static void add_identifier(struct tree_writer *writer, const char *name, const void *value,
                           size_t size)
{
    char text[TEXT_SIZE];

    sysfs_format_identifier(value, size, text);
    add_file(writer, name, text);
}

static void add_gids(struct tree_writer *writer, const char *device_path,
                     const struct device_description *device)
{
    for (uint32_t i = 0; i < LIMIT_GIDS; i++) {
        char name[16];

        snprintf(name, sizeof(name), "%u", i);
        enter_folder(writer, device_path, SYSFS_PORT "/gids");
        add_identifier(writer, name, &device->gids[i], sizeof(device->gids[i]));
        if (i >= device->gid_count)
            continue;
        enter_folder(writer, device_path, SYSFS_PORT "/gid_attrs/ndevs");
        add_file(writer, name, device->interface);
        enter_folder(writer, device_path, SYSFS_PORT "/gid_attrs/types");
        add_file(writer, name, "RoCE v2");
    }
}

static void add_port(struct tree_writer *writer, const char *device_path,
                     const struct device_description *device)
{
    const struct device_speed *speed = device_speed_of(device->link_rate_bps);
    char rate[TEXT_SIZE];

    snprintf(rate, sizeof(rate), "%u Gb/sec (%s)", speed->gbps, speed->name);
    enter_folder(writer, device_path, SYSFS_PORT);
    add_file(writer, "state", "4: ACTIVE");
    add_file(writer, "phys_state", "5: LinkUp");
    add_file(writer, "link_layer", "Ethernet");
    add_file(writer, "rate", rate);
    add_file(writer, "lid", "0x0");
    add_file(writer, "lid_mask_count", "0");
    add_file(writer, "sm_lid", "0x0");
    add_file(writer, "sm_sl", "0");
    add_file(writer, "cap_mask", "0x04000000"); /* IBV_PORT_IP_BASED_GIDS */
    enter_folder(writer, device_path, SYSFS_PORT "/pkeys");
    add_file(writer, "0", "0xffff");
    add_gids(writer, device_path, device);
    for (size_t i = 0; i < ARRAY_SIZE(sysfs_counters); i++) {
        char folder[LIMIT_NAME_SIZE];

        snprintf(folder, sizeof(folder), SYSFS_PORT "/%s", sysfs_counters[i].folder);
        enter_folder(writer, device_path, folder);
        add_file(writer, sysfs_counters[i].name, "");
    }
}

static void add_device(struct tree_writer *writer, const struct device_description *device,
                       uint32_t index)
{
    char device_path[2 * LIMIT_NAME_SIZE], target[TEXT_SIZE], node[LIMIT_NAME_SIZE],
        interface[TEXT_SIZE];

    snprintf(device_path, sizeof(device_path), SYSFS_DEVICES "/%s", device->name);
    snprintf(target, sizeof(target), "../..%s", device_path + strlen("/sys"));
    snprintf(node, sizeof(node), "uverbs%u", DEVICE_FIRST_INDEX + index);

    enter_folder(writer, device_path, "");
    add_file(writer, "node_type", "1: CA");
    add_file(writer, "node_desc", "fairverbs");
    add_file(writer, "fw_ver", FAIRVERBS_VERSION);
    add_file(writer, "hca_type", "fairverbs");
    add_file(writer, "hw_rev", "0"); /* As `hw_ver` of struct ibv_device_attr. */
    add_file(writer, "board_id", "fairverbs");
    add_identifier(writer, "node_guid", &device->guid, sizeof(device->guid));
    add_identifier(writer, "sys_image_guid", &device->guid, sizeof(device->guid));
    enter_folder(writer, device_path, "device");
    add_file(writer, "numa_node", "-1");
    enter_folder(writer, device_path, "device/net");
    snprintf(interface, sizeof(interface), "/sys/class/net/%s", device->interface);
    add_link(writer, device->interface, interface);
    add_port(writer, device_path, device);

    enter_folder(writer, SYSFS_CLASS, "");
    add_link(writer, device->name, target);
    /* There is no `dev` file here, so the system's libibverbs ignores the device. */
    enter_folder(writer, SYSFS_VERBS_CLASS, node);
    add_file(writer, "ibdev", device->name);
    snprintf(target, sizeof(target), "../../infiniband/%s/device", device->name);
    add_link(writer, "device", target);
    enter_folder(writer, SYSFS_NODES, "");
    add_link(writer, node, "/dev/null");
}

/* Removes an entry recursively. Follows no symbolic link, and enters no folder of another user. */
static void remove_entry(int parent, const char *name) // NOLINT(misc-no-recursion)
{
    struct stat status;
    int fd = openat(parent, name, FOLDER_FLAGS);

    if (fd < 0) {
        unlinkat(parent, name, 0);
        return;
    }

    DIR *folder = fstat(fd, &status) == 0 && status.st_uid == geteuid() ? fdopendir(fd) : NULL;
    if (!folder) {
        close(fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_name[0] != '.')
            remove_entry(fd, entry->d_name);
    }
    closedir(folder);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void sysfs_tree_remove(const struct folder *folder)
{
    remove_entry(folder->fd, SYSFS_TREE);
}

int sysfs_tree_create(const struct folder *folder, const struct device_description *devices,
                      uint32_t count, struct reason *reason)
{
    struct tree_writer writer = {.folder = -1};
    mode_t previous = umask(022); /* The permissions of the daemon's folder control access. */

    sysfs_tree_remove(folder);
    record_error(&writer, mkdirat(folder->fd, SYSFS_TREE, 0755));
    writer.root = openat(folder->fd, SYSFS_TREE, FOLDER_FLAGS);
    record_error(&writer, writer.root);
    for (uint32_t i = 0; i < count; i++)
        add_device(&writer, &devices[i], i);
    if (count) {
        enter_folder(&writer, SYSFS_NODES, "");
        add_link(&writer, SYSFS_CM_NAME, "/dev/null");
    }
    umask(previous);
    if (writer.folder >= 0)
        close(writer.folder);
    if (writer.root >= 0)
        close(writer.root);
    if (!writer.error)
        return 0;
    return reason_set(reason, writer.error,
                      "cannot make %.200s/" SYSFS_TREE ": %s; set %s to a folder that you own",
                      folder->path, strerror(-writer.error), FOLDER_VARIABLE);
}
