/* A software device's files in /sys and /dev, as libc shows them, must agree with the verbs. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "verbs/fixture/harness.h"

static const char *in_folder(const char *folder, const char *name)
{
    static char path[2 * PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", folder, name);
    return path;
}

static const char *read_line(const char *path)
{
    static char line[128];
    FILE *file = fopen(path, "re");

    assert_non_null(file);
    assert_non_null(fgets(line, sizeof(line), file));
    fclose(file);
    line[strcspn(line, "\n")] = '\0';
    return line;
}

static const char *read_for_gid(const struct ibv_device *device, const char *folder, int index)
{
    char name[64];

    snprintf(name, sizeof(name), "ports/1/%s/%d", folder, index);
    return read_line(in_folder(device->ibdev_path, name));
}

static void node_is_a_character_device(void)
{
    const char *node = in_folder("/dev/infiniband", device_open()->device->dev_name);
    struct stat status;
    struct statx extended;

    assert_int_equal(stat(node, &status), 0);
    assert_true(S_ISCHR(status.st_mode));
    assert_int_equal(lstat(node, &status), 0);
    assert_true(S_ISCHR(status.st_mode));
    assert_int_equal(statx(AT_FDCWD, node, 0, STATX_TYPE, &extended), 0);
    assert_true(S_ISCHR(extended.stx_mode));
    assert_int_equal(access(node, R_OK | W_OK), 0);
    assert_int_equal(access("/dev/infiniband/uverbs999", F_OK), -1);
    assert_int_equal(errno, ENOENT);
}

static void paths_of_the_device_lead_to_it(void)
{
    const struct ibv_device *device = device_open()->device;
    char resolved[PATH_MAX];

    assert_string_equal(read_line(in_folder(device->dev_path, "ibdev")), device->name);
    assert_string_equal(read_line(in_folder(device->dev_path, "device/numa_node")), "-1");
    assert_non_null(realpath(device->ibdev_path, resolved));
    assert_string_equal(resolved, in_folder("/sys/devices/virtual/infiniband", device->name));
    assert_string_equal(read_line(in_folder(resolved, "ports/1/state")), "4: ACTIVE");
    assert_non_null(realpath(in_folder(device->ibdev_path, "../.."), resolved));
    assert_string_equal(resolved, "/sys/devices/virtual");
}

static void gids_are_those_of_verbs(void)
{
    struct ibv_context *context = device_open();
    struct ibv_port_attr port;

    assert_int_equal(ibv_query_port(context, 1, &port), 0);
    assert_true(port.gid_tbl_len > 0);
    for (int i = 0; i < port.gid_tbl_len; i++) {
        struct ibv_gid_entry entry;
        union ibv_gid gid;
        char text[64], *end = text;

        assert_int_equal(ibv_query_gid(context, 1, i, &gid), 0);
        for (size_t at = 0; at < sizeof(gid.raw); at += 2)
            end += sprintf(end, ":%02x%02x", gid.raw[at], gid.raw[at + 1]);
        assert_string_equal(read_for_gid(context->device, "gids", i), text + 1);
        if (ibv_query_gid_ex(context, 1, i, &entry, 0) == ENODATA)
            continue;
        assert_string_equal(read_for_gid(context->device, "gid_attrs/types", i), "RoCE v2");
        assert_int_equal(if_nametoindex(read_for_gid(context->device, "gid_attrs/ndevs", i)),
                         entry.ndev_ifindex);
    }
}

static int count_in_listing(DIR *folder, const char *name)
{
    int count = 0;

    for (const struct dirent *entry; (entry = readdir(folder));)
        count += strcmp(entry->d_name, name) == 0;
    return count;
}

static void every_way_of_listing_finds_it_once(void)
{
    const struct ibv_device *device = device_open()->device;
    DIR *folder = opendir("//sys/class//infiniband/");
    struct dirent **entries;
    glob_t found;
    int count = 0;

    assert_non_null(folder);
    assert_int_equal(count_in_listing(folder, device->name), 1);
    rewinddir(folder);
    assert_int_equal(count_in_listing(folder, device->name), 1);
    rewinddir(folder);
    assert_int_equal(count_in_listing(folder, ".."), 1);
    assert_int_equal(closedir(folder), 0);

    int total = scandir("/sys/class/infiniband_verbs", &entries, NULL, alphasort);
    for (int i = 0; i < total; i++) {
        count += strcmp(entries[i]->d_name, device->dev_name) == 0;
        free(entries[i]);
    }
    assert_int_equal(count, 1);
    free(entries);

    assert_int_equal(glob("/sys/class/infiniband/*/device/net/lo", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        count -= strcmp(found.gl_pathv[i], in_folder(device->ibdev_path, "device/net/lo")) == 0;
    assert_int_equal(count, 0);
    globfree(&found);
}

static void files_are_read_only(void)
{
    const char *state = in_folder(device_open()->device->ibdev_path, "ports/1/state");

    assert_int_equal(open(state, O_WRONLY | O_TRUNC), -1);
    assert_int_equal(errno, EACCES);
    assert_null(fopen(state, "a"));
    assert_int_equal(errno, EACCES);
    assert_string_equal(read_line(state), "4: ACTIVE");
}

static void other_paths_are_left_alone(void)
{
    struct stat status;
    char text[8];

    /* The file is named like a counter, but is outside sysfs. */
    umask(0);
    unlink("requests");
    errno = EDOM;

    int fd = open("requests", O_RDWR | O_CREAT, 0642);
    assert_int_equal(errno, EDOM);
    assert_int_equal(write(fd, "mine", 4), 4);
    assert_int_equal(pread(fd, text, sizeof(text), 0), 4);
    assert_int_equal(fstat(fd, &status), 0);
    assert_int_equal(status.st_mode, S_IFREG | 0642);
    close(fd);
    assert_string_equal(read_line("requests"), "mine");
    assert_int_equal(stat("/sys/class/infinibandit", &status), -1);
    assert_int_equal(errno, ENOENT);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(node_is_a_character_device), TEST(paths_of_the_device_lead_to_it),
        TEST(gids_are_those_of_verbs),    TEST(every_way_of_listing_finds_it_once),
        TEST(files_are_read_only),        TEST(other_paths_are_left_alone),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
