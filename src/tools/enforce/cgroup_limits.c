#include "tools/enforce/cgroup_limits.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <mntent.h>
#include <stdio.h>
#include <unistd.h>

#include "sysfs/sysfs.h"
#include "tools/common/command.h"

#define LINE_SIZE 256

static const enum term object_terms[] = {TERM_MAX_PD, TERM_MAX_QP, TERM_MAX_CQ, TERM_MAX_MR};

/* Whether the first line of `folder`/`name` has the word. */
static bool file_has_word(const char *folder, const char *name, const char *word)
{
    char path[2 * PATH_MAX], line[LINE_SIZE] = "", *rest = line;

    snprintf(path, sizeof(path), "%s/%s", folder, name);

    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    if (!fgets(line, sizeof(line), file))
        rest = NULL;
    fclose(file);
    while (rest) {
        if (strcmp(strsep(&rest, " \n"), word) == 0)
            return true;
    }
    return false;
}

int rdma_hierarchy_find(struct rdma_hierarchy *hierarchy, struct reason *reason)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    const struct mntent *mount;

    *hierarchy->root = '\0';
    while (mounts && !*hierarchy->root && (mount = getmntent(mounts))) {
        hierarchy->is_unified = strcmp(mount->mnt_type, "cgroup2") == 0;
        if (hierarchy->is_unified
                ? file_has_word(mount->mnt_dir, "cgroup.controllers", "rdma")
                : strcmp(mount->mnt_type, "cgroup") == 0 && hasmntopt(mount, "rdma"))
            snprintf(hierarchy->root, sizeof(hierarchy->root), "%s", mount->mnt_dir);
    }
    if (mounts)
        endmntent(mounts);
    return *hierarchy->root
               ? 0
               : reason_set(reason, -ENOENT, "no mounted cgroup hierarchy has the rdma controller");
}

/* Copies the text with a backslash before each of the `special` characters. Returns its end. */
static char *escape(char *to, const char *text, const char *special)
{
    for (; *text; *to++ = *text++) {
        if (strchr(special, *text))
            *to++ = '\\';
    }
    *to = '\0';
    return to;
}

void rdma_hierarchy_list(const struct rdma_hierarchy *hierarchy, const char *pattern,
                         glob_t *folders)
{
    char escaped[4 * PATH_MAX];

    /* A rule's only wildcard is the *, and systemd puts backslashes into the names of cgroups. */
    char *end = escape(escaped, hierarchy->root, "\\?[*");
    end = escape(end, pattern, "\\?[");
    escape(end, "/", "");
    *folders = (glob_t){0};
    glob(escaped, 0, NULL, folders);
}

static size_t count_object_quotas(const struct terms *terms)
{
    size_t count = 0;

    for (size_t i = 0; i < ARRAY_SIZE(object_terms); i++)
        count += terms->values[object_terms[i]] != 0;
    return count;
}

/* A term that has been set to `none` is given, and removes the limit. */
static bool gives_object_limit(const struct terms *terms)
{
    for (size_t i = 0; i < ARRAY_SIZE(object_terms); i++) {
        if (terms_has(terms, object_terms[i]) && !terms->values[object_terms[i]])
            return true;
    }
    return count_object_quotas(terms) == ARRAY_SIZE(object_terms);
}

bool cgroup_limits_are_incomplete(const struct terms *terms)
{
    return count_object_quotas(terms) % ARRAY_SIZE(object_terms);
}

bool cgroup_limits_are_given(const struct terms *terms)
{
    return terms_has(terms, TERM_MAX_CONTEXTS) || gives_object_limit(terms);
}

/*
 * The kernel has one count for objects of all kinds, and includes the gate's: a PD for each
 * context, and a CQ and a QP for each CQ. Returns zero for no limit.
 */
static uint64_t count_objects(const struct terms *terms)
{
    const uint64_t *max = terms->values;
    uint64_t gate_pds = max[TERM_MAX_CONTEXTS] ? max[TERM_MAX_CONTEXTS] : max[TERM_MAX_PD];

    if (count_object_quotas(terms) < ARRAY_SIZE(object_terms))
        return 0;
    return max[TERM_MAX_PD] + gate_pds + max[TERM_MAX_QP] + 3 * max[TERM_MAX_CQ] + max[TERM_MAX_MR];
}

static char *format_limit(char *end, const char *key, uint64_t limit)
{
    return end + (limit && limit < INT32_MAX ? sprintf(end, " %s=%" PRIu64, key, limit)
                                             : sprintf(end, " %s=max", key));
}

/* `folder` ends in a slash. The kernel takes one line in each write. */
static int write_line(const char *folder, const char *name, char *line, bool is_dry_run,
                      struct reason *reason)
{
    char path[2 * PATH_MAX];

    snprintf(path, sizeof(path), "%s%s", folder, name);
    command_print_quoted(stdout, (char *const[]){"echo", line, NULL});
    printf(" >");
    command_print_quoted(stdout, (char *const[]){path, NULL});
    putchar('\n');
    if (is_dry_run)
        return 0;

    int fd = open(path, O_WRONLY | O_CLOEXEC);
    int error = fd < 0 || write(fd, line, strlen(line)) < 0 ? -errno : 0;
    if (fd >= 0)
        close(fd);
    return error ? reason_set(reason, error, "cannot write %.250s: %s", path,
                              error == -EBUSY ? "the cgroup has processes of its own"
                                              : strerror(-error))
                 : 0;
}

static int enable_controller(const struct rdma_hierarchy *hierarchy, const char *folder,
                             bool is_dry_run, struct reason *reason)
{
    char ancestor[PATH_MAX];
    int error = 0;

    for (const char *slash = folder + strlen(hierarchy->root); !error && slash[1];
         slash = strchr(slash + 1, '/')) {
        snprintf(ancestor, sizeof(ancestor), "%.*s", (int)(slash + 1 - folder), folder);
        if (!file_has_word(ancestor, "cgroup.subtree_control", "rdma"))
            error = write_line(ancestor, "cgroup.subtree_control", "+rdma", is_dry_run, reason);
    }
    return error;
}

static int limit_device(const char *folder, const char *device, const struct terms *terms,
                        bool is_dry_run, struct reason *reason)
{
    char line[NAME_MAX + LINE_SIZE], *end = stpcpy(line, device);

    if (terms_has(terms, TERM_MAX_CONTEXTS))
        end = format_limit(end, "hca_handle", terms->values[TERM_MAX_CONTEXTS]);
    if (gives_object_limit(terms))
        format_limit(end, "hca_object", count_objects(terms));
    return write_line(folder, "rdma.max", line, is_dry_run, reason);
}

int cgroup_limits_apply(const struct rdma_hierarchy *hierarchy, const char *folder,
                        const struct terms *terms, bool is_dry_run, struct reason *reason)
{
    int error =
        hierarchy->is_unified ? enable_controller(hierarchy, folder, is_dry_run, reason) : 0;
    glob_t devices = {0};
    size_t count = 0;

    glob(SYSFS_CLASS "/*", 0, NULL, &devices);
    for (size_t i = 0; !error && i < devices.gl_pathc; i++) {
        /* An enrolled shell also lists the software devices, which the kernel does not know. */
        if (file_has_word(devices.gl_pathv[i], "node_desc", "fairverbs"))
            continue;
        error =
            limit_device(folder, strrchr(devices.gl_pathv[i], '/') + 1, terms, is_dry_run, reason);
        count++;
    }
    globfree(&devices);
    return error || count ? error : reason_set(reason, -ENODEV, "the kernel has no RDMA device");
}
