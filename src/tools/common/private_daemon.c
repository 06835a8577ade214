#include "tools/common/private_daemon.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "abi/cm_protocol.h"
#include "ipc/client.h"
#include "sysfs/devices.h"
#include "tools/common/background.h"

#define IDLE_EXIT_SECONDS "10"
/*
 * Another run's daemon may hold the folder while that daemon starts or exits, so starts are
 * retried.
 */
#define START_TIMEOUT_NS (10 * SECOND)
#define RETRY_NS (20 * MILLISECOND)

/*
 * The daemon detects real devices only by sysfs, because the systemd service cannot see them in
 * /dev. So the client checks whether its programs could open them, and asks for fv0 if not.
 */
static bool are_real_devices_inaccessible(void)
{
    return real_devices_exist() && !real_device_files_exist();
}

/* Starts the daemon, and reads its first line, which reports readiness or the cause of failure. */
static int start_daemon(struct reason *first_line)
{
    char *argv[] = {"fairverbsd", "--idle-exit", IDLE_EXIT_SECONDS,
                    are_real_devices_inaccessible() ? "--device=" DEVICE_DEFAULT_NAME : NULL, NULL};
    int error = background_start(argv, first_line);

    if (!error && !*first_line->text)
        reason_set(first_line, 0, "the daemon died as it started; run fairverbsd to see why");
    return error;
}

/*
 * Exports the folder's absolute path, so that a command finds the same daemon after it has changed
 * its working directory or its user.
 */
static int export_folder(bool *is_system, struct reason *reason)
{
    struct folder folder;
    char absolute[PATH_MAX];
    int error = folder_open(&folder, FOLDER_FIND, reason);

    if (error == -ENOENT && !folder.is_system)
        error = folder_open(&folder, FOLDER_CREATE, reason);
    folder_close(&folder);
    *is_system = folder.is_system;
    if (error)
        return error == -ENOENT && folder.is_system ? 0 : error;
    if (!realpath(folder.path, absolute) || setenv(FOLDER_VARIABLE, absolute, 1))
        return reason_set(reason, -errno, "cannot resolve %.200s: %s", folder.path,
                          strerror(errno));
    return 0;
}

/* Checks that a daemon could create its socket, to fail at once and not after all retries. */
static int check_writable(struct reason *reason)
{
    const char *path = getenv(FOLDER_VARIABLE);

    if (!path || access(path, W_OK | X_OK) == 0)
        return 0;
    return reason_set(reason, -errno, "cannot write in %.200s: %s; set %s to a folder that you can",
                      path, strerror(errno), FOLDER_VARIABLE);
}

void private_daemon_want_device(const char *name)
{
    if (name && strcmp(name, DEVICE_DEFAULT_NAME) == 0)
        setenv(CM_DEVICE_VARIABLE, name, false);
}

int private_daemon_connect(struct reason *reason)
{
    bool is_system;
    int error = export_folder(&is_system, reason);

    if (error)
        return error;

    int socket = client_connect(reason);
    if (socket != -ECONNREFUSED || is_system)
        return socket;

    uint64_t deadline_ns = clock_now_ns() + START_TIMEOUT_NS;
    struct reason first_line;
    error = check_writable(&first_line);
    while (!error && !(error = start_daemon(&first_line))) {
        socket = client_connect(reason);
        if (socket >= 0 && real_devices_can_be_opened())
            log_line("warning: started a private daemon, which cannot see other users of this "
                     "host's RDMA devices; to isolate all, run one fairverbsd in /run/fairverbs");
        if (socket != -ECONNREFUSED)
            return socket;
        if (clock_now_ns() > deadline_ns)
            error = socket;
        clock_sleep(RETRY_NS);
    }
    *reason = first_line;
    return error;
}
