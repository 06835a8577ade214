/* The checks of the host as a whole: the daemon, the libraries, resource limits and cores. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "abi/library.h"
#include "base/os/self.h"
#include "base/units.h"
#include "ipc/folder.h"
#include "tools/doctor/diagnosis.h"

#define SAME_RELEASE "install one release throughout, and restart the daemon"
/* A tenant uses about twenty of the daemon's descriptors. */
#define ENOUGH_DESCRIPTORS 8192

static void check_daemon(struct diagnosis *diagnosis)
{
    const struct host_snapshot *snapshot = diagnosis->snapshot;
    const struct status_header *header = &snapshot->status.header;
    char folder[PATH_MAX];

    diagnosis->topic = "daemon";
    folder_choose(folder);
    if (snapshot->status_error)
        diagnosis_add(
            diagnosis, SEVERITY_PROBLEM,
            snapshot->status_error == -EPROTONOSUPPORT ? SAME_RELEASE
            : snapshot->status_error == -ECONNREFUSED
                ? "systemctl start fairverbsd; journalctl -u fairverbsd says why it stopped"
                : "check $" FOLDER_VARIABLE ", the folder's permissions, and the daemon's log",
            "%s", snapshot->status_reason.text);
    else if (strcmp(header->version, FAIRVERBS_VERSION) != 0)
        diagnosis_add(diagnosis, SEVERITY_WARNING, SAME_RELEASE,
                      "it is version %s, and this command " FAIRVERBS_VERSION, header->version);
    else if (diagnosis->has_private_daemon)
        diagnosis_add(diagnosis, SEVERITY_NOTE,
                      "to isolate all users from each other: systemctl enable --now fairverbsd",
                      "none ran, so this is a private one of version %s in %.200s", header->version,
                      folder);
    else
        diagnosis_add(diagnosis, SEVERITY_OK, NULL, "version %s, process %u, in %.200s",
                      header->version, header->daemon_pid, folder);
}

/*
 * Finds the first string in a binary that contains `start`, and gives the string from there on.
 * Gives an empty text if there is none.
 */
static void read_stamp(const char *path, const char *start, char stamp[REAL_TEXT_SIZE])
{
    FILE *file = fopen(path, "re");
    char *text = NULL;
    size_t room = 0;

    *stamp = '\0';
    if (!file)
        return;
    while (!*stamp && getdelim(&text, &room, '\0', file) >= 0) {
        const char *found = strstr(text, start);

        if (found)
            snprintf(stamp, REAL_TEXT_SIZE, "%s", found);
    }
    free(text);
    fclose(file);
}

static void check_library(struct diagnosis *diagnosis)
{
    char path[PATH_MAX], stamp[REAL_TEXT_SIZE];
    struct reason reason;

    diagnosis->topic = "library";
    if (self_find(LIBRARY_PRELOAD, path, &reason) || self_find(LIBRARY_LIBC_HOOKS, path, &reason) ||
        self_find(LIBRARY_DROP_IN, path, &reason)) {
        diagnosis_add(diagnosis, SEVERITY_PROBLEM, "keep bin and lib/fairverbs together", "%s",
                      reason.text);
        return;
    }
    read_stamp(path, LIBRARY_STAMP_START, stamp);

    bool is_same = strcmp(stamp, LIBRARY_STAMP) == 0;
    diagnosis_add(diagnosis, is_same ? SEVERITY_OK : SEVERITY_PROBLEM,
                  is_same ? NULL : SAME_RELEASE, "version %s, at %.200s",
                  *stamp ? stamp + strlen(LIBRARY_STAMP_START) : "unknown", path);
}

static bool has_real_port(const struct host_snapshot *snapshot)
{
    return snapshot->port_count && snapshot->ports[snapshot->port_count - 1].is_real;
}

static void check_limits(struct diagnosis *diagnosis)
{
    uint64_t descriptors = diagnosis->snapshot->status.header.descriptor_limit;
    struct rlimit locked = {0};

    diagnosis->topic = "limits";
    getrlimit(RLIMIT_MEMLOCK, &locked);
    if (locked.rlim_cur == RLIM_INFINITY)
        diagnosis_add(diagnosis, SEVERITY_OK, NULL, "locked memory is unlimited");
    else if (!has_real_port(diagnosis->snapshot))
        diagnosis_add(diagnosis, SEVERITY_OK, NULL,
                      "locked memory is limited to %s, and software devices lock none",
                      units_format_size((double)locked.rlim_cur).text);
    else
        diagnosis_add(diagnosis, SEVERITY_WARNING,
                      "ulimit -l unlimited; 'memlock unlimited' in /etc/security/limits.conf; "
                      "LimitMEMLOCK=infinity in a unit; or --ulimit memlock=-1 for a container",
                      "without CAP_IPC_LOCK, a program can register only %s on a real device",
                      units_format_size((double)locked.rlim_cur).text);
    if (!diagnosis->snapshot->status_error)
        diagnosis_add(diagnosis, descriptors < ENOUGH_DESCRIPTORS ? SEVERITY_WARNING : SEVERITY_OK,
                      descriptors < ENOUGH_DESCRIPTORS
                          ? "raise its hard limit: ulimit -Hn, or LimitNOFILE= in its unit"
                          : NULL,
                      "the daemon may open %lu files, of which a tenant takes up to twenty",
                      descriptors);
}

static void check_cores(struct diagnosis *diagnosis)
{
    uint32_t cores = self_count_cores();

    diagnosis->topic = "cores";
    if (cores > 1)
        diagnosis_add(diagnosis, SEVERITY_OK, NULL,
                      "%u, of which the engine takes one while a software device is busy", cores);
    else
        diagnosis_add(diagnosis, SEVERITY_WARNING,
                      "allow at least two, by taskset, the cpuset or the size of the machine",
                      "only one, so on a software device each request waits for a context switch");
}

void diagnosis_check_host(struct diagnosis *diagnosis)
{
    check_daemon(diagnosis);
    check_library(diagnosis);
    check_limits(diagnosis);
    check_cores(diagnosis);
    diagnosis->topic = "devices";
    if (diagnosis->watch->device && !diagnosis->snapshot->port_count)
        diagnosis_add(diagnosis, SEVERITY_PROBLEM,
                      "leave out --device, to see those that there are",
                      "there is no device '%.100s'", diagnosis->watch->device);
    else if (!diagnosis->snapshot->port_count && !diagnosis->snapshot->status_error)
        diagnosis_add(
            diagnosis, SEVERITY_PROBLEM,
            "load the adapter's driver and ib_uverbs, or start the daemon with --device fv0",
            "the kernel has no RDMA device, and the daemon no software device");
    else if (!diagnosis->watch->device && !has_real_port(diagnosis->snapshot))
        diagnosis_add(diagnosis, SEVERITY_NOTE,
                      "if this host has an adapter, load its driver and ib_uverbs; see 'rdma link'",
                      "the kernel has no RDMA device");
}
