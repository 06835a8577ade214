/* Attaches an export to the kernel as an NBD device that is swap, and detaches it again. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <pthread.h>
#include <signal.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/swap.h>
#include <unistd.h>

#include "base/os/kernel_file.h"
#include "services/swap/cgroups/controls.h"
#include "services/swap/export/nbd_device.h"
#include "tools/common/child.h"
#include "tools/swap/tools.h"

#define DISCARD_PAGES 0x40000 /* The kernel's SWAP_FLAG_DISCARD_PAGES. */
/* How long a read may wait before a device that no export claims counts as dead. */
#define PROBE_TIMEOUT_NS (2 * SECOND)

static int run_on(const char *words, const char *last)
{
    struct command_line command = {0};
    struct child child = {0};

    command_add(&command, "%s", words);
    command_add_word(&command, last);

    int error = child_start(&child, command.words[0], &command);
    if (!error)
        error = child_finish(&child);
    child_stop(&child);
    return error;
}

/* Checks for root, and blocks signals so that the steps are completed or undone. */
static int prepare(void)
{
    sigset_t stop_signals;
    char *path;

    if (geteuid()) {
        log_line("only root can change the kernel's swap");
        return -EPERM;
    }
    if (asprintf(&path, "%s:/usr/sbin:/sbin", getenv("PATH") ? getenv("PATH") : "/bin") >= 0) {
        setenv("PATH", path, 1);
        free(path);
    }
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGHUP);
    sigaddset(&stop_signals, SIGINT);
    sigaddset(&stop_signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop_signals, NULL);
    return 0;
}

static json_t *find_export(json_t *status, const char *name)
{
    json_t *exports = json_object_get(status, "exports"), *each;
    size_t i;

    json_array_foreach (exports, i, each) {
        if ((!name && json_array_size(exports) == 1) ||
            strcmp(text_at(each, "name"), name ? name : "") == 0)
            return each;
    }
    if (name)
        log_line("there is no export named '%s'; 'fairverbs swap status' lists them", name);
    else
        log_line("there are several exports; name one with --export");
    return NULL;
}

static bool charges_by_cgroup(json_t *status)
{
    return strcmp(text_at_or(status, "charge_by", ""), "cgroup") == 0;
}

static int connect_device(json_t *status, struct nbd_attachment *attachment)
{
    struct nbd_target target = {text_at(status, "socket"), attachment->name,
                                (int)number_at(status, "state_id")};
    struct reason reason;
    uint32_t device;

    if (access("/sys/module/nbd", F_OK) && run_on("modprobe", "nbd"))
        return -ENODEV;
    attachment->queues = kernel_connections(charges_by_cgroup(status));

    int error = nbd_device_connect(&target, attachment->queues, &device, &reason);
    if (error)
        log_line("%s", reason.text);
    else
        snprintf(attachment->device, NBD_DEVICE_SIZE, NBD_DEVICE_PREFIX "%u", device);
    return error;
}

static int tell_export(const char *path, struct control_request *request)
{
    struct reason reason;
    json_t *status = control_send(path, request, &reason);

    if (!status)
        log_line("%s", reason.text);
    json_decref(status);
    return status ? 0 : -EIO;
}

/*
 * Tells the export its NBD device, and which CPU each of the device's queues serves. Queue N uses
 * connection N, but the kernel chooses the CPU.
 */
static int register_device(const char *path, struct control_request *request)
{
    struct nbd_attachment *attachment = &request->attachment;

    for (unsigned queue = 0; queue < SWAP_CORES; queue++) {
        char list_path[100], list[32];

        snprintf(list_path, sizeof(list_path), "/sys/block%s/mq/%u/cpu_list",
                 strrchr(attachment->device, '/'), queue);
        kernel_file_read(AT_FDCWD, list_path, list, sizeof(list));
        attachment->cores[queue] = *list ? strtoul(list, NULL, 10) : queue;
    }
    return tell_export(path, request);
}

/*
 * Discards every block, which frees the servers' memory. A failure only leaves the memory in use.
 */
static void discard_all(const char *device)
{
    int fd = open(device, O_WRONLY | O_CLOEXEC);
    uint64_t size = 0;

    if (fd < 0)
        return;
    ioctl(fd, BLKGETSIZE64, &size);
    for (uint64_t at = 0;
         at < size && !ioctl(fd, BLKDISCARD, (uint64_t[]){at, min_u64(size - at, GIB)});)
        at += GIB;
    close(fd);
}

/* The export at `path`, unless that is NULL, is told first, so that it does not reconnect. */
static int disconnect_device(const char *path, const char *device)
{
    struct control_request request = {0};
    struct reason reason;
    uint32_t number;

    snprintf(request.attachment.device, NBD_DEVICE_SIZE, "%s", device);
    if (path)
        tell_export(path, &request);
    nbd_device_parse(device, &number);

    int error = nbd_device_disconnect(number, &reason);
    if (error || controls_restore_queue(device, &reason))
        log_line("%s", reason.text);
    return error;
}

/* Changing the I/O scheduler stops the queue and needs memory, so it must come before swapon(). */
static int prepare_queue(json_t *status, const char *device)
{
    struct reason reason;
    int error = charges_by_cgroup(status)
                    ? controls_queue_by_cgroup(device, threads_per_connection(true), &reason)
                    : 0;

    /* The export has reserved memory for requests of this size. Newer kernels would send larger. */
    if (error || (error = controls_limit_requests(device, KERNEL_REQUEST_BYTES, &reason)))
        log_line("%s", reason.text);
    return error;
}

static int begin_swapping(const char *device, int priority)
{
    int error = run_on("mkswap --quiet", device);

    if (!error && swapon(device, SWAP_FLAG_DISCARD | DISCARD_PAGES |
                                     (priority < 0 ? 0 : SWAP_FLAG_PREFER | priority))) {
        error = -errno;
        log_line("the kernel will not swap to %s: %s", device, strerror(errno));
    }
    return error;
}

static bool may_attach(json_t *status, json_t *chosen, bool overwrites)
{
    if (!bool_at(status, "for_swap"))
        log_line(
            "that export was started with --not-for-swap; swapping to it could hang this host");
    else if (!bool_at(status, "can_reconnect"))
        log_line(
            "that export lacks CAP_SYS_ADMIN, which it needs to reconnect the kernel's device");
    else if (text_at(chosen, "device"))
        log_line("that export is attached already, as %s", text_at(chosen, "device"));
    else if (number_at(chosen, "stored_bytes") && !overwrites)
        log_line("that export holds data, which swap would destroy; give --overwrite to do so");
    else
        return true;
    return false;
}

int swap_attach(json_t *status, const struct attach_options *options)
{
    struct control_request request = {0};
    const char *path = text_at(status, "socket"), *device = request.attachment.device;
    json_t *chosen = find_export(status, options->name);
    int error;

    if (chosen && options->unless_attached && text_at(chosen, "device")) {
        printf("%s\n", text_at(chosen, "device"));
        return 0;
    }
    if (!chosen || !may_attach(status, chosen, options->overwrites))
        return -EINVAL;
    snprintf(request.attachment.name, SWAP_NAME_SIZE, "%s", text_at(chosen, "name"));
    if ((error = prepare()) || (error = command_require("mkswap", "util-linux")) ||
        (error = connect_device(status, &request.attachment)))
        return error;
    if ((error = prepare_queue(status, device)) || (error = register_device(path, &request)) ||
        (error = begin_swapping(device, options->priority))) {
        if (!number_at(chosen, "stored_bytes"))
            discard_all(device);
        disconnect_device(path, device);
        return error;
    }
    printf("%s\n", device);
    return 0;
}

/* Copies the socket of the running export that has the device. Returns whether there is one. */
static bool find_claimant(const char *device, char path[SOCKET_PATH_SIZE])
{
    json_t *all = control_find_all(), *status, *each;
    size_t i, j;

    *path = '\0';
    json_array_foreach (all, i, status) {
        json_array_foreach (json_object_get(status, "exports"), j, each) {
            if (text_at(each, "device") && strcmp(text_at(each, "device"), device) == 0)
                snprintf(path, SOCKET_PATH_SIZE, "%s", text_at(status, "socket"));
        }
    }
    json_decref(all);
    return *path;
}

/* Returns `device` if the read fails with EIO. */
static void *read_first_page(void *device)
{
    static alignas(SWAP_PAGE_BYTES) uint8_t page[SWAP_PAGE_BYTES];
    int fd = open(device, O_RDONLY | O_DIRECT | O_CLOEXEC);
    bool fails = fd >= 0 && read(fd, page, sizeof(page)) < 0 && errno == EIO;

    if (fd >= 0)
        close(fd);
    return fails ? device : NULL;
}

/*
 * Disconnecting a live export would lose its pages. So an export that does not answer counts as
 * dead only if no supervisor holds its state, and a read fails or waits for a connection.
 */
static bool is_export_dead(const char *device, uint32_t number)
{
    int state_id = nbd_device_find_state(number);
    struct timespec end = clock_timespec(clock_now_ns() + PROBE_TIMEOUT_NS);
    pthread_t reader;
    void *failure;

    if ((state_id >= 0 && state_count_users(state_id)) ||
        pthread_create(&reader, NULL, read_first_page, (void *)device))
        return false;
    if (pthread_clockjoin_np(reader, &failure, CLOCK_MONOTONIC, &end) == 0)
        return failure;
    pthread_detach(reader);
    return state_id >= 0;
}

/*
 * Normally swapoff() comes first, because the device must stay connected while it holds pages. If
 * the export is dead, the device is disconnected first: pending requests fail only then, and
 * swapoff() would wait for them.
 */
int swap_detach_device(const char *device)
{
    char path[SOCKET_PATH_SIZE];
    uint32_t number;

    if (!nbd_device_parse(device, &number)) {
        log_line("'%s' is no NBD device, such as " NBD_DEVICE_PREFIX "0", device);
        return -EINVAL;
    }

    int error = prepare();
    if (error)
        return error;

    bool is_dead = !find_claimant(device, path) && is_export_dead(device, number);
    if (is_dead && (error = disconnect_device(NULL, device)))
        return error;
    if (swapoff(device) == 0) {
        if (!is_dead)
            discard_all(device);
    } else if (errno != EINVAL) {
        log_line("cannot take the pages back from %s, which stays in use: %s", device,
                 strerror(errno));
        return -EBUSY;
    }
    return is_dead ? 0 : disconnect_device(*path ? path : NULL, device);
}

int swap_detach(json_t *status, const char *name)
{
    json_t *chosen = name ? find_export(status, name) : NULL, *each;
    int error = -ENODEV;
    size_t i;

    if (name && !chosen)
        return -EINVAL;
    json_array_foreach (json_object_get(status, "exports"), i, each) {
        if (text_at(each, "device") && (!name || each == chosen) &&
            (error = swap_detach_device(text_at(each, "device"))))
            return error;
    }
    if (error)
        log_line("nothing is attached there");
    return error;
}
