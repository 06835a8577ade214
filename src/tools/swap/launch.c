/* Starts an export: executes nbdkit with our plugin, and passes the settings in a memfd. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/self.h"
#include "base/os/swap_path.h"
#include "ipc/client.h"
#include "tools/common/command.h"
#include "tools/swap/tools.h"

#define PLUGIN "../lib/fairverbs/nbdkit-fairverbs-plugin.so"

/* Removes the path only if it is a socket without a listener. Fails if it is anything else. */
static int remove_stale_socket(const struct sockaddr_un *address)
{
    const char *path = address->sun_path;
    struct stat file;

    if (lstat(path, &file))
        return 0;

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    bool is_stale = S_ISSOCK(file.st_mode) &&
                    connect(fd, (const struct sockaddr *)address, sizeof(*address)) &&
                    errno == ECONNREFUSED;

    close(fd);
    if (is_stale && unlink(path) == 0)
        return 0;
    log_line("'%s' is in use; give another --socket", path);
    return -EADDRINUSE;
}

/*
 * Lists the software devices if their daemon has not locked its memory. Swapping through such a
 * device could deadlock, because the daemon's own pages may be swapped out.
 */
static void find_unsafe_devices(struct export_settings *settings)
{
    static_assert(ARRAY_SIZE(settings->unsafe_devices) >= LIMIT_DEVICES, "there is room for all");
    static struct status status;
    struct reason reason;
    int fd = client_connect(&reason);

    if (fd < 0)
        return;
    if (client_read_status(fd, &status, &reason) == 0) {
        for (uint32_t i = 0; i < min_u64(status.header.port_count, LIMIT_DEVICES); i++) {
            if (!status.ports[i].is_real && !swap_path_has((pid_t)status.header.daemon_pid))
                memcpy(settings->unsafe_devices[i], status.ports[i].device, IBV_SYSFS_NAME_MAX);
        }
        status_free(&status);
    }
    close(fd);
}

int swap_launch(struct export_settings *settings)
{
    struct sockaddr_un control = control_address(settings->socket), nbd = {.sun_family = AF_UNIX};
    struct command_line command = {0};
    char plugin[PATH_MAX];
    struct reason reason;
    int error = self_find(PLUGIN, plugin, &reason);

    if (error) {
        log_line("%s", reason.text);
        return error;
    }
    memcpy(nbd.sun_path, settings->socket, sizeof(nbd.sun_path));
    if ((error = command_require("nbdkit", "nbdkit")) || (error = remove_stale_socket(&control)) ||
        (error = remove_stale_socket(&nbd)))
        return error;
    snprintf(settings->release, sizeof(settings->release), "%s", SWAP_RELEASE);
    if (settings->is_for_swap)
        find_unsafe_devices(settings);
    settings->ready_fd = dup(STDOUT_FILENO); /* nbdkit closes stdout. */

    /* The settings include the secret, so they must not appear on the command line. */
    int fd = memfd_create("fairverbs-swap", 0);
    command_add(&command, "nbdkit --foreground --log=stderr --threads %u --unix",
                threads_per_connection(sysconf(_SC_NPROCESSORS_ONLN)));
    command_add_word(&command, settings->socket);
    command_add_word(&command, plugin);
    command_add(&command, "settings=%d", fd);
    if (write(fd, settings, sizeof(*settings)) == sizeof(*settings))
        execvp(command.words[0], command.words);
    log_line("cannot start nbdkit: %s", strerror(errno));
    return -ENOEXEC;
}
