#include "tools/netns/relay_start.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "ipc/folder.h"
#include "tools/common/background.h"

/* The relay has another working directory. realpath() would fail on /proc/PID/ns/net. */
static bool make_absolute(const char *path, char absolute[PATH_MAX])
{
    char folder[PATH_MAX] = "";

    return (*path == '/' || getcwd(folder, sizeof(folder))) &&
           snprintf(absolute, PATH_MAX, "%s%s%s", folder, *folder ? "/" : "", path) < PATH_MAX;
}

int relay_start(const struct relay_target *target, struct reason *reason)
{
    char chosen[PATH_MAX], folder[PATH_MAX], netns[PATH_MAX];
    char *argv[8] = {"fairverbs-relay", "--interface", (char *)target->interface},
         **next = argv + 3;

    folder_choose(chosen);
    if (!make_absolute(chosen, folder) || setenv(FOLDER_VARIABLE, folder, 1) ||
        (target->netns_path && !make_absolute(target->netns_path, netns)))
        return reason_set(reason, -ENAMETOOLONG, "a path is too long");
    if (target->netns_path) {
        *next++ = "--netns";
        *next++ = netns;
    }
    if (target->uplink) {
        *next++ = "--uplink";
        *next++ = (char *)target->uplink;
    }

    int error = background_start(argv, reason);
    if (error || strcmp(reason->text, RELAY_READY) == 0)
        return error;
    if (!*reason->text)
        return reason_set(reason, -EIO, "fairverbs-relay died as it started");
    return strcmp(reason->text, RELAY_TAKEN) == 0 ? -EEXIST : -EIO;
}
