/*
 * Runs an export. This process holds the export's state and is the supervisor. Its child is nbdkit
 * with our plugin, which gets the settings in a memfd.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "base/os/self.h"
#include "base/os/supervisor.h"
#include "base/os/swap_path.h"
#include "ipc/client.h"
#include "tools/common/command.h"
#include "tools/swap/tools.h"

/* What a new nbdkit needs beside its threads: the job buffers, OpenSSL, the device and the heap. */
#define START_BYTES (24 * MIB)
#define SOCKET_WAIT_NS SECOND
#define PLUGIN "../lib/fairverbs/nbdkit-fairverbs-plugin.so"

/* Removes the path only if it is a socket without a listener. Returns whether the path is free. */
static bool remove_stale_socket(const struct sockaddr_un *address)
{
    struct stat file;

    if (lstat(address->sun_path, &file))
        return true;

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    bool is_stale = S_ISSOCK(file.st_mode) &&
                    connect(fd, (const struct sockaddr *)address, sizeof(*address)) &&
                    errno == ECONNREFUSED;

    close(fd);
    return is_stale && unlink(address->sun_path) == 0;
}

/* An export whose supervisor has just been killed may still be listening. */
static int free_sockets(const struct export_settings *settings)
{
    struct sockaddr_un addresses[] = {control_address(settings->socket), {.sun_family = AF_UNIX}};
    uint64_t end_ns = clock_now_ns() + SOCKET_WAIT_NS;

    memcpy(addresses[1].sun_path, settings->socket, SOCKET_PATH_SIZE);
    for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
        while (!remove_stale_socket(&addresses[i])) {
            if (clock_now_ns() > end_ns) {
                log_line("'%s' is in use; give another --socket", addresses[i].sun_path);
                return -EADDRINUSE;
            }
            clock_sleep(SOCKET_WAIT_NS / 10);
        }
    }
    return 0;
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

/* Returns only on failure. */
static void execute_nbdkit(struct export_settings *settings, int plugin)
{
    struct command_line command = {0};

    if (free_sockets(settings))
        return;
    if (settings->is_for_swap)
        find_unsafe_devices(settings);

    /* The settings include the secret, so they must not appear on the command line. */
    int fd = memfd_create("fairverbs-swap", 0);
    command_add(&command, "nbdkit --foreground --log=stderr --threads %u --unix",
                threads_per_connection(settings->charges_by_cgroup));
    command_add_word(&command, settings->socket);
    command_add(&command, "/proc/self/fd/%d settings=%d", plugin, fd);
    if (write(fd, settings, sizeof(*settings)) == sizeof(*settings))
        execvp(command.words[0], command.words);
    log_line("cannot start nbdkit: %s", strerror(errno));
}

/* The plugin stays open, so that a restart after an upgrade still gets this release's plugin. */
static int open_plugin(struct reason *reason)
{
    char path[PATH_MAX];
    int error = self_find(PLUGIN, path, reason), fd = error ? error : open(path, O_RDONLY);

    if (!error && fd < 0)
        return reason_set(reason, -errno, "cannot open %.300s: %s", path, strerror(errno));
    return fd;
}

static int prepare_process(const struct export_settings *settings, struct reason *reason)
{
    struct reason cause;

    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* A core file would hold the key. */
    if (settings->is_for_swap && swap_path_enter(&cause))
        return reason_set(reason, -EPERM,
                          "%.200s; swapping to it could hang this host, so run it as root, or give "
                          "--not-for-swap",
                          cause.text);
    return 0;
}

static size_t choose_reserve_bytes(const struct export_settings *settings)
{
    return settings->is_for_swap ? START_BYTES + kernel_threads(settings->charges_by_cgroup) *
                                                     (KERNEL_REQUEST_BYTES + THREAD_STACK_BYTES)
                                 : 0;
}

static void announce(void)
{
    dprintf(STDOUT_FILENO, "fairverbs swap export: ready\n");
    sd_notify(false, "READY=1");
}

int swap_launch(struct export_settings *settings, bool starts_empty)
{
    struct supervision supervision = {"the export", choose_reserve_bytes(settings), announce};
    struct swap_state state;
    struct reason reason;
    int status;

    if (command_require("nbdkit", "nbdkit") || free_sockets(settings))
        return EXIT_FAILURE;

    int plugin = open_plugin(&reason);
    if (plugin < 0 || prepare_process(settings, &reason)) {
        log_line("%s", reason.text);
        return EXIT_FAILURE;
    }
    if (swap_take_state(settings, starts_empty, &state))
        return EXIT_FAILURE;
    if (state.header->starts)
        log_line("resuming the export that died at '%s'", settings->socket);
    snprintf(settings->release, sizeof(settings->release), "%s", SWAP_RELEASE);
    settings->state_id = state.id;
    settings->supervisor = getpid();
    if ((settings->ready_fd = supervisor_fork(&supervision, &status)) >= 0) {
        execute_nbdkit(settings, plugin);
        _exit(EXIT_FAILURE);
    }
    if (status == EXIT_SUCCESS || !state.header->starts)
        swap_drop_state(settings, &state);
    else
        log_line("the pages are kept; run the same command to resume the export");
    return status;
}
