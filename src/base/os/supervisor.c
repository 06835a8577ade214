#include "base/os/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

/* Each tick frees or refills one slice of the reserve. */
#define TICK_MS 100
#define SLICE_BYTES MIB
#define SLICES_FOR_FORK 4
#define RETRY_PAUSE_NS (500 * MILLISECOND)

static const int passed_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

struct slice {
    struct slice *next;
};

struct supervisor {
    const struct supervision *supervision;
    int signals, ready_pipe[2];
    sigset_t caller_mask, pending;
    struct slice *reserve;
    size_t reserve_bytes;
    bool is_ready, has_been_ready;
};

static bool grow_reserve(struct supervisor *supervisor)
{
    if (supervisor->reserve_bytes >= supervisor->supervision->reserve_bytes)
        return false;

    struct slice *slice =
        mmap(NULL, SLICE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (slice == MAP_FAILED)
        return false;
    madvise(slice, SLICE_BYTES, MADV_DONTFORK);
    memset(slice, 0, SLICE_BYTES);
    slice->next = supervisor->reserve;
    supervisor->reserve = slice;
    supervisor->reserve_bytes += SLICE_BYTES;
    return true;
}

static void shrink_reserve(struct supervisor *supervisor, size_t slices)
{
    for (struct slice *slice; slices-- && (slice = supervisor->reserve);) {
        supervisor->reserve = slice->next;
        supervisor->reserve_bytes -= SLICE_BYTES;
        munmap(slice, SLICE_BYTES);
    }
}

/* The child has locked the same pages, so this costs no memory while the child lives. */
static void lock_files_of(pid_t child)
{
    char line[PATH_MAX + 100];

    snprintf(line, sizeof(line), "/proc/%d/maps", child);

    FILE *maps = fopen(line, "re");
    while (maps && fgets(line, sizeof(line), maps)) {
        char *rest, *path = strchr(line, '/');
        size_t start = strtoul(line, &rest, 16), size = strtoul(rest + 1, &rest, 16) - start;

        line[strcspn(line, "\n")] = '\0';

        int fd = path && rest[1] == 'r' && rest[4] == 'p' ? open(path, O_RDONLY | O_CLOEXEC) : -1;
        if (fd < 0)
            continue;

        void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, strtol(rest + 5, NULL, 16));
        if (bytes != MAP_FAILED) {
            madvise(bytes, size, MADV_DONTFORK);
            mlock(bytes, size);
        }
        close(fd);
    }
    if (maps)
        fclose(maps);
}

static void note_readiness(struct supervisor *supervisor, pid_t child)
{
    const struct supervision *supervision = supervisor->supervision;

    supervisor->is_ready = true;
    if (supervisor->has_been_ready) {
        log_line("%s is running again", supervision->child_name);
        return;
    }
    supervisor->has_been_ready = true;
    if (supervision->reserve_bytes)
        lock_files_of(child);
    if (supervision->announce)
        supervision->announce();
}

static void pass_signals(struct supervisor *supervisor, pid_t child)
{
    for (struct signalfd_siginfo info; read(supervisor->signals, &info, sizeof(info)) > 0;)
        sigaddset(&supervisor->pending, (int)info.ssi_signo);
    for (size_t i = 0; supervisor->is_ready && i < ARRAY_SIZE(passed_signals); i++) {
        if (sigismember(&supervisor->pending, passed_signals[i]))
            kill(child, passed_signals[i]);
        sigdelset(&supervisor->pending, passed_signals[i]);
    }
}

/* Returns the child's wait status. */
static int watch(struct supervisor *supervisor, pid_t child)
{
    struct pollfd watched[] = {{supervisor->signals, POLLIN, 0},
                               {supervisor->ready_pipe[0], POLLIN, 0}};
    bool has_ended = false, needs_ticks = supervisor->supervision->reserve_bytes;
    int status = 0;

    supervisor->is_ready = false;
    while (!has_ended) {
        bool is_tick = poll(watched, ARRAY_SIZE(watched), needs_ticks ? TICK_MS : -1) == 0;

        /* The signals are read first, so that the SIGCHLD of a later death ends the next poll. */
        pass_signals(supervisor, child);
        has_ended = waitpid(child, &status, WNOHANG) == child;
        if (read(supervisor->ready_pipe[0], &(char){0}, 1) == 1) {
            note_readiness(supervisor, child);
            if (!has_ended)
                raise(SIGCHLD); /* One more round passes on the signals that have waited. */
        }
        if (is_tick && supervisor->is_ready)
            needs_ticks = !has_ended && grow_reserve(supervisor);
        else if (is_tick && supervisor->has_been_ready)
            shrink_reserve(supervisor, 1);
    }
    return status;
}

static bool is_told_to_stop(const struct supervisor *supervisor)
{
    return sigismember(&supervisor->pending, SIGINT) ||
           sigismember(&supervisor->pending, SIGQUIT) || sigismember(&supervisor->pending, SIGTERM);
}

static int prepare(struct supervisor *supervisor)
{
    sigset_t caught;

    sigemptyset(&supervisor->pending);
    sigemptyset(&caught);
    sigaddset(&caught, SIGCHLD);
    for (size_t i = 0; i < ARRAY_SIZE(passed_signals); i++)
        sigaddset(&caught, passed_signals[i]);
    signal(SIGCHLD, SIG_DFL); /* If it were ignored, the kernel would discard the child's status. */
    signal(SIGPIPE, SIG_IGN); /* The reader of the log may leave. */
    sigprocmask(SIG_BLOCK, &caught, &supervisor->caller_mask);
    if ((supervisor->signals = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK)) < 0 ||
        pipe2(supervisor->ready_pipe, O_NONBLOCK))
        return -errno;
    while (grow_reserve(supervisor))
        continue;
    return 0;
}

static int become_child(const struct supervisor *supervisor, pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        raise(SIGKILL);
    /* The child reports to systemd's watchdog, although the supervisor is the main process. */
    unsetenv("WATCHDOG_PID");
    close(supervisor->signals);
    close(supervisor->ready_pipe[0]);
    sigprocmask(SIG_SETMASK, &supervisor->caller_mask, NULL);
    return supervisor->ready_pipe[1];
}

static void log_death(const struct supervisor *supervisor, int status)
{
    if (WIFSIGNALED(status))
        log_line("%s has died of signal %d%s", supervisor->supervision->child_name,
                 WTERMSIG(status), supervisor->has_been_ready ? "; starting it again" : "");
    else if (supervisor->is_ready)
        log_line("%s has ended with status %d; starting it again",
                 supervisor->supervision->child_name, WEXITSTATUS(status));
}

int supervisor_fork(const struct supervision *supervision, int *exit_status)
{
    struct supervisor supervisor = {.supervision = supervision};
    pid_t parent = getpid();
    int error = prepare(&supervisor);

    *exit_status = EXIT_FAILURE;
    while (!error) {
        pid_t child = fork();

        if (child == 0)
            return become_child(&supervisor, parent);
        if (child < 0 && !supervisor.has_been_ready) {
            error = -errno;
            break;
        }

        int status = child < 0 ? W_EXITCODE(EXIT_FAILURE, 0) : watch(&supervisor, child);
        if (status == 0 && supervisor.is_ready) {
            *exit_status = EXIT_SUCCESS;
            return -1;
        }
        shrink_reserve(&supervisor, SLICES_FOR_FORK);
        log_death(&supervisor, status);
        if (!supervisor.has_been_ready || (!supervisor.is_ready && is_told_to_stop(&supervisor)))
            return -1;
        if (!supervisor.is_ready)
            clock_sleep(RETRY_PAUSE_NS);
        supervisor.is_ready = false;
    }
    log_line("cannot start %s: %s", supervision->child_name, strerror(-error));
    return -1;
}

void supervisor_report_ready(int fd)
{
    write(fd, "", 1);
    close(fd);
}
