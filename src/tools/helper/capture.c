/* `fairverbs capture`: writes the packets of the user's own tenants as a pcap file. */
#include <errno.h>
#include <fcntl.h>
#include <pcap/pcap.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "abi/capture.h"
#include "base/units.h"
#include "config/options.h"
#include "ipc/client.h"
#include "ipc/shared_memory.h"
#include "params/tenant_spec.h"
#include "sysfs/devices.h"
#include "tools/common/private_daemon.h"
#include "tools/helper/commands.h"

/* The engine does not signal new packets, so the command polls the ring at this interval. */
#define POLL_INTERVAL_MS 5
/* Enough for the IPv6 and UDP headers and the longest RoCE headers. */
#define MIN_SNAP_BYTES 88
#define MAX_DURATION_NS (SECOND * 3600 * 24 * 365)

struct capture_command {
    struct capture_request request;
    const char *path; /* "-" is the standard output. */
    uint64_t max_packets, duration_ns;

    int socket, signals;
    struct capture_ring *ring;
    pcap_dumper_t *file;
    uint64_t packets;
};

static int set_output(void *capture, const char *text, struct reason *reason)
{
    ((struct capture_command *)capture)->path = text;
    return *text ? 0 : reason_set(reason, -EINVAL, "give a file's name, or -");
}

static int set_tenant(void *capture, const char *text, struct reason *reason)
{
    return tenant_name_parse(text, ((struct capture_command *)capture)->request.tenant, reason);
}

static int set_device(void *capture, const char *text, struct reason *reason)
{
    return device_name_parse(text, ((struct capture_command *)capture)->request.device, reason);
}

static int set_count(void *capture, const char *text, struct reason *reason)
{
    if (units_parse_count(text, 1, UINT64_MAX, &((struct capture_command *)capture)->max_packets))
        return reason_set(reason, -EINVAL, "give a whole number, from 1");
    return 0;
}

static int set_duration(void *capture, const char *text, struct reason *reason)
{
    if (units_parse_time(text, 1, MAX_DURATION_NS,
                         &((struct capture_command *)capture)->duration_ns))
        return reason_set(reason, -EINVAL, "give a time of up to a year, such as 10s or 500ms");
    return 0;
}

static int set_snap_length(void *capture, const char *text, struct reason *reason)
{
    uint64_t size;

    if (units_parse_size(text, MIN_SNAP_BYTES, GIB, &size))
        return reason_set(reason, -EINVAL, "give a size from %d, which holds any headers, to 1G",
                          MIN_SNAP_BYTES);
    ((struct capture_command *)capture)->request.snap_bytes = min_u64(size, CAPTURE_LARGEST_BYTES);
    return 0;
}

static const struct command_spec command = {
    .name = "fairverbs capture",
    .summary = "Writes the packets of your own tenants on software devices as a pcap file, until "
               "it is\ninterrupted. Traffic within this host is included.",
    .example = "fairverbs capture --tenant db --count 1000 --output db.pcap",
    .options =
        (const struct option_spec[]){
            {"output", "FILE", "where to write (default: -, the standard output)", set_output},
            {"tenant", "NAME", "only this one, which may start later (default: all)", set_tenant},
            {"device", "NAME", "only on this device (default: on every software device)",
             set_device},
            {"count", "N", "end after so many packets", set_count},
            {"duration", "TIME", "end after so long, such as 10s", set_duration},
            {"snap-length", "SIZE", "keep only so much of each packet (default: all)",
             set_snap_length},
            {0}},
};

static int start_capture(struct capture_command *capture, struct reason *reason)
{
    struct request request = {.type = REQUEST_CAPTURE, .capture = capture->request};
    struct reply reply;

    private_daemon_want_device(capture->request.device);
    capture->socket = private_daemon_connect(reason);
    if (capture->socket < 0)
        return capture->socket;

    int fd = shared_memory_allocate(sizeof(*capture->ring), (void **)&capture->ring);
    if (fd < 0)
        return reason_set(reason, fd, "cannot make a buffer: %s", strerror(-fd));

    int error =
        client_call(capture->socket, &request, &(struct descriptors){{fd}, 1}, &reply, NULL);
    close(fd);
    return error ? client_explain(error, &reply, reason) : 0;
}

static int explain_output(const struct capture_command *capture, struct reason *reason)
{
    return reason_set(reason, -errno, "cannot write to %.200s: %s",
                      strcmp(capture->path, "-") != 0 ? capture->path : "the standard output",
                      strerror(errno));
}

/* A capture contains payloads and keys, so only the user may read a new file. */
static int open_output(struct capture_command *capture, struct reason *reason)
{
    int fd = strcmp(capture->path, "-") == 0
                 ? dup(STDOUT_FILENO)
                 : open(capture->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "w");

    if (!stream)
        return explain_output(capture, reason);

    pcap_t *format = pcap_open_dead_with_tstamp_precision(DLT_RAW, (int)capture->request.snap_bytes,
                                                          PCAP_TSTAMP_PRECISION_NANO);
    if (!format)
        return explain_output(capture, reason);
    capture->file = pcap_dump_fopen(format, stream);
    pcap_close(format);
    return !capture->file || pcap_dump_flush(capture->file) ? explain_output(capture, reason) : 0;
}

static int catch_signals(struct capture_command *capture, struct reason *reason)
{
    sigset_t stop_signals;

    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGINT);
    sigaddset(&stop_signals, SIGTERM);
    sigaddset(&stop_signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &stop_signals, NULL);
    capture->signals = signalfd(-1, &stop_signals, SFD_CLOEXEC);
    return capture->signals < 0
               ? reason_set(reason, -errno, "cannot watch for signals: %s", strerror(errno))
               : 0;
}

/* Writes the records that are in the ring to the file. Returns whether there were any. */
static bool drain(struct capture_command *capture, uint64_t epoch_ns)
{
    struct capture_ring *ring = capture->ring;
    uint64_t start = ring->read, end = ring->written;

    for (uint64_t cursor = start; cursor != end && capture->packets < capture->max_packets;) {
        const struct capture_record *record = capture_record_at(ring, cursor);
        struct timespec time = clock_timespec(epoch_ns + record->time_ns);
        struct pcap_pkthdr header = {{time.tv_sec, time.tv_nsec}, record->kept_size, record->size};

        pcap_dump((u_char *)capture->file, &header, record->bytes);
        capture->packets++;
        cursor += capture_record_span(record->kept_size);
        atomic_store_explicit(&ring->read, cursor, memory_order_release);
    }
    return start != end;
}

/* Returns the wall-clock time at which the monotonic clock was zero. */
static uint64_t find_epoch_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * SECOND + now.tv_nsec - clock_now_ns();
}

static int capture_loop(struct capture_command *capture, struct reason *reason)
{
    struct pollfd fds[] = {{.fd = capture->signals, .events = POLLIN},
                           {.fd = capture->socket, .events = POLLIN}};
    uint64_t deadline_ns = capture->duration_ns ? clock_now_ns() + capture->duration_ns : NEVER;
    uint64_t epoch_ns = find_epoch_ns();
    bool is_last = false, was_busy = false;

    while (!is_last && capture->packets < capture->max_packets) {
        is_last = poll(fds, ARRAY_SIZE(fds), was_busy ? 0 : POLL_INTERVAL_MS) > 0 ||
                  clock_now_ns() >= deadline_ns;
        was_busy = drain(capture, epoch_ns);
        if (pcap_dump_flush(capture->file) || ferror(pcap_dump_file(capture->file)))
            return explain_output(capture, reason);
    }

    uint64_t dropped = capture->ring->dropped_packets;
    if (dropped)
        log_line("wrote %lu packets, and dropped %lu that came too fast; try --snap-length",
                 capture->packets, dropped);
    else
        log_line("wrote %lu packets", capture->packets);
    return fds[1].revents ? reason_set(reason, -ECONNRESET, "the daemon has gone") : 0;
}

int command_capture(int argc, char **argv)
{
    struct capture_command capture = {
        .request.snap_bytes = CAPTURE_LARGEST_BYTES, .path = "-", .max_packets = UINT64_MAX};
    enum options_outcome outcome = options_parse(&command, argc, argv, &capture, NULL);
    struct reason reason;

    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    if (strcmp(capture.path, "-") == 0 && isatty(STDOUT_FILENO)) {
        log_line("a pcap is not for a terminal; give --output FILE, or pipe it to 'tshark -r -'");
        return EXIT_USAGE;
    }

    int error = start_capture(&capture, &reason);
    if (!error)
        error = open_output(&capture, &reason);
    if (!error)
        error = catch_signals(&capture, &reason);
    if (!error) {
        log_line("capture: ready");
        error = capture_loop(&capture, &reason);
    }
    if (capture.file)
        pcap_dump_close(capture.file);
    if (error)
        log_line("%s", reason.text);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
