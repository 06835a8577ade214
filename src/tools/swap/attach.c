/*
 * Attaches an export to the kernel as a swap device, by nbd-client, mkswap and swapon(), and
 * detaches it again.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <signal.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/swap.h>
#include <unistd.h>

#include "base/units.h"
#include "tools/common/child.h"
#include "tools/swap/tools.h"

#define DEVICE_PREFIX "/dev/nbd"
#define DISCARD_PAGES 0x40000 /* The kernel's SWAP_FLAG_DISCARD_PAGES. */
/*
 * After this timeout the kernel would resend a request on another connection, and the original
 * could then overwrite newer data. The export fails a request long before that.
 */
#define KERNEL_TIMEOUT_S 864000

static int run(const struct command_line *command, struct child_output *output)
{
    struct child child = {0};
    int error = child_start(&child, command->words[0], command);

    if (!error && !(error = child_finish(&child)) && output)
        *output = child_read_output(&child);
    child_stop(&child);
    return error;
}

static int run_on(const char *words, const char *last)
{
    struct command_line command = {0};

    command_add(&command, "%s", words);
    command_add_word(&command, last);
    return run(&command, NULL);
}

/* Checks for root and nbd-client, and blocks signals so that the steps are completed or undone. */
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
    return command_require("nbd-client", "nbd-client");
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

static int connect_device(const char *path, struct nbd_attachment *attachment)
{
    struct command_line command = {0};
    struct child_output output;

    if (access("/sys/module/nbd", F_OK) && run_on("modprobe", "nbd"))
        return -ENODEV;
    command_add(&command, "nbd-client -name %s" KERNEL_SUFFIX " -connections %u -block-size %u",
                attachment->name, (unsigned)min_u64(sysconf(_SC_NPROCESSORS_ONLN), SWAP_CORES),
                (unsigned)SWAP_PAGE_BYTES);
    command_add(&command, "-timeout %d -unix", KERNEL_TIMEOUT_S);
    command_add_word(&command, path);

    int error = run(&command, &output);
    if (error)
        return error;

    const char *device = strstr(output.text, DEVICE_PREFIX);
    if (!device) {
        log_line("nbd-client did not say which device it has connected: %s", output.text);
        return -ENODEV;
    }
    snprintf(attachment->device, NBD_DEVICE_SIZE, "%.*s", (int)strcspn(device, " \n"), device);
    return 0;
}

/*
 * Tells the export its NBD device, and which CPU each of the device's queues serves. Queue N uses
 * connection N, but the kernel chooses the CPU.
 */
static int register_device(const char *path, struct control_request *request)
{
    struct nbd_attachment *attachment = &request->attachment;
    struct reason reason;

    for (unsigned queue = 0; queue < SWAP_CORES; queue++) {
        char text[100];

        snprintf(text, sizeof(text), "/sys/block%s/mq/%u/cpu_list",
                 strrchr(attachment->device, '/'), queue);

        FILE *file = fopen(text, "re");
        attachment->cores[queue] =
            file && fgets(text, sizeof(text), file) ? strtoul(text, NULL, 10) : queue;
        if (file)
            fclose(file);
    }

    json_t *status = control_send(path, request, &reason);
    if (!status)
        log_line("%s", reason.text);
    json_decref(status);
    return status ? 0 : -EIO;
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

static int disconnect_device(const char *device)
{
    return run_on("nbd-client -d", device);
}

/*
 * The export has reserved memory for requests of this size. Newer kernels would send larger ones.
 */
static int limit_requests(const char *device)
{
    char path[100];

    snprintf(path, sizeof(path), "/sys/block%s/queue/max_sectors_kb", strrchr(device, '/'));

    int fd = open(path, O_WRONLY | O_CLOEXEC);
    int error =
        fd < 0 || dprintf(fd, "%u", (unsigned)(KERNEL_REQUEST_BYTES / KIB)) < 0 ? -errno : 0;

    if (error)
        log_line("cannot write %s: %s", path, strerror(-error));
    if (fd >= 0)
        close(fd);
    return error;
}

static int begin_swapping(const char *device, int priority)
{
    int error = limit_requests(device);

    if (!error)
        error = run_on("mkswap --quiet", device);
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

    if (!chosen || !may_attach(status, chosen, options->overwrites))
        return -EINVAL;
    snprintf(request.attachment.name, SWAP_NAME_SIZE, "%s", text_at(chosen, "name"));
    if ((error = prepare()) || (error = command_require("mkswap", "util-linux")) ||
        (error = connect_device(path, &request.attachment)))
        return error;
    if ((error = register_device(path, &request)) ||
        (error = begin_swapping(device, options->priority))) {
        if (!number_at(chosen, "stored_bytes"))
            discard_all(device);
        disconnect_device(device);
        return error;
    }
    printf("%s\n", device);
    return 0;
}

/*
 * An export counts as dead only if no running export claims the device and a read fails with EIO.
 * Both are required, because disconnecting a live export would lose its pages.
 */
static bool is_export_dead(const char *device)
{
    static alignas(SWAP_PAGE_BYTES) uint8_t page[SWAP_PAGE_BYTES];
    json_t *all = control_find_all(), *status, *each;
    bool is_claimed = !all;
    size_t i, j;

    json_array_foreach (all, i, status) {
        json_array_foreach (json_object_get(status, "exports"), j, each)
            is_claimed |= text_at(each, "device") && strcmp(text_at(each, "device"), device) == 0;
    }
    json_decref(all);

    int fd = is_claimed ? -1 : open(device, O_RDONLY | O_DIRECT | O_CLOEXEC);
    bool fails = fd >= 0 && read(fd, page, sizeof(page)) < 0 && errno == EIO;

    if (fd >= 0)
        close(fd);
    return fails;
}

/*
 * Normally swapoff() comes first, because the device must stay connected while it holds pages. If
 * the export is dead, the device is disconnected first: pending requests fail only then, and
 * swapoff() would wait for them.
 */
int swap_detach_device(const char *device)
{
    size_t prefix = strlen(DEVICE_PREFIX);

    if (strncmp(device, DEVICE_PREFIX, prefix) != 0 ||
        units_parse_count(device + prefix, 0, INT32_MAX, &(uint64_t){0})) {
        log_line("'%s' is no NBD device, such as " DEVICE_PREFIX "0", device);
        return -EINVAL;
    }

    int error = prepare();
    if (error)
        return error;

    bool is_dead = is_export_dead(device);
    if (is_dead && (error = disconnect_device(device)))
        return error;
    if (swapoff(device) == 0) {
        if (!is_dead)
            discard_all(device);
    } else if (errno != EINVAL) {
        log_line("cannot take the pages back from %s, which stays in use: %s", device,
                 strerror(errno));
        return -EBUSY;
    }
    return is_dead ? 0 : disconnect_device(device);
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
