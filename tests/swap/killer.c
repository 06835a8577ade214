/*
 * swap-killer DEVICE SUPERVISOR ACTION...
 *
 * For each action, waits for requests on the NBD device, such as nbd0, and stops the supervisor's
 * child until the host has run out of memory. The action "kill" then kills the child. The action
 * "pause" lets the child continue after the kernel has given up on its connection. A shell could
 * not do this, because the shell itself may be swapped out.
 *
 * If the device does not recover from an action, the kernel prints its memory and its blocked tasks
 * on the console, and the guest ends. So this program must never run outside a guest.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"
#include "services/require.h"

#define KILL_AFTER_NS (3 * SECOND)
#define PAUSE_NS (15 * SECOND)
#define RECOVERY_NS (240 * SECOND)
#define POLL_NS (10 * MILLISECOND)
/* The device has recovered once it has completed this many requests. */
#define RECOVERED_REQUESTS 300

/* The files are open from the start, because opening a file needs memory. */
struct files {
    int statistics, children, log_level, sysrq;
};

struct requests {
    unsigned long completed, in_flight;
};

/* Returns a number from a line of numbers. The first has the index 0. */
static unsigned long read_number(int fd, int index)
{
    char text[256] = "", *rest = text;

    REQUIRE(pread(fd, text, sizeof(text) - 1, 0) > 0);
    while (index--)
        strtoul(rest, &rest, 10);
    return strtoul(rest, NULL, 10);
}

static struct requests count_requests(const struct files *files)
{
    return (struct requests){read_number(files->statistics, 0) + read_number(files->statistics, 4),
                             read_number(files->statistics, 8)};
}

static void await_recovery(const struct files *files)
{
    uint64_t start_ns = clock_now_ns();
    unsigned long enough = count_requests(files).completed + RECOVERED_REQUESTS;

    for (; count_requests(files).completed < enough; clock_sleep(POLL_NS)) {
        if (clock_now_ns() - start_ns < RECOVERY_NS)
            continue;
        write(files->log_level, "7", 1);
        for (const char *key = "mwlb"; *key; key++)
            write(files->sysrq, key, 1);
    }
    printf("recovered after %.1f s\n", (double)(clock_now_ns() - start_ns) / SECOND);
}

static void interrupt_child(const struct files *files, const char *action)
{
    bool kills = strcmp(action, "kill") == 0;
    struct sysinfo memory;

    while (!count_requests(files).in_flight)
        clock_sleep(POLL_NS);

    pid_t child = (pid_t)read_number(files->children, 0);
    REQUIRE(child > 0 && !kill(child, SIGSTOP));
    clock_sleep(kills ? KILL_AFTER_NS : PAUSE_NS);

    unsigned long in_flight = count_requests(files).in_flight;
    REQUIRE(in_flight && !sysinfo(&memory) && !kill(child, kills ? SIGKILL : SIGCONT));
    printf("%s with %lu requests in flight and %lu KiB free\n", action, in_flight,
           memory.freeram * memory.mem_unit / KIB);
}

int main(int argc, char **argv)
{
    static char output[4096];
    char statistics[100], children[100];

    REQUIRE(argc > 3 && access("/dev/exchange", F_OK) == 0 && !mlockall(MCL_CURRENT | MCL_FUTURE));
    setvbuf(stdout, output, _IOFBF, sizeof(output));
    snprintf(statistics, sizeof(statistics), "/sys/block/%s/stat", argv[1]);
    snprintf(children, sizeof(children), "/proc/%s/task/%s/children", argv[2], argv[2]);

    struct files files = {open(statistics, O_RDONLY), open(children, O_RDONLY),
                          open("/proc/sys/kernel/printk", O_WRONLY),
                          open("/proc/sysrq-trigger", O_WRONLY)};
    REQUIRE(read_number(files.children, 0) && files.log_level >= 0 && files.sysrq >= 0);
    dprintf(STDOUT_FILENO, "ready\n");
    alarm(800);
    for (int i = 3; i < argc; i++) {
        interrupt_child(&files, argv[i]);
        await_recovery(&files);
    }
    return 0;
}
