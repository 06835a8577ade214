/*
 * swap-killer DEVICE PID
 *
 * Waits for requests on the NBD device, such as nbd0, and stops the process. Once the host has had
 * time to run out of memory, it kills the process. A shell could not do this, because the shell
 * itself may be swapped out.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/clock.h"
#include "services/require.h"

#define STALL_NS (3 * SECOND)

static unsigned long count_requests(int inflight)
{
    char text[64] = "", *rest;

    REQUIRE(pread(inflight, text, sizeof(text) - 1, 0) > 0);

    unsigned long reads = strtoul(text, &rest, 10);
    return reads + strtoul(rest, NULL, 10);
}

int main(int argc, char **argv)
{
    struct sysinfo memory;
    char path[100];

    REQUIRE(argc == 3 && !mlockall(MCL_CURRENT | MCL_FUTURE));
    snprintf(path, sizeof(path), "/sys/block/%s/inflight", argv[1]);

    int inflight = open(path, O_RDONLY);
    pid_t pid = (pid_t)strtol(argv[2], NULL, 10);

    dprintf(STDOUT_FILENO, "ready\n");
    alarm(600);
    while (!count_requests(inflight))
        clock_sleep(10 * MILLISECOND);
    REQUIRE(!kill(pid, SIGSTOP));
    clock_sleep(STALL_NS);

    unsigned long requests = count_requests(inflight);
    REQUIRE(!sysinfo(&memory) && !kill(pid, SIGKILL));
    printf("killed with %lu requests in flight and %lu KiB free\n", requests,
           memory.freeram * memory.mem_unit / 1024);
    return requests ? 0 : 1;
}
