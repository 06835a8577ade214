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
#include "base/os/memory_reserve.h"
#include "base/os/output_relay.h"

/*
 * This much of the reserve is freed before each fork(). After a fork, the thread that frees the
 * reserve takes copy-on-write faults, and so needs free memory itself.
 */
#define FORK_BYTES (4 * MIB)
#define RETRY_PAUSE_NS (500 * MILLISECOND)

static const int passed_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

struct supervisor {
    const struct supervision *supervision;
    int signals, ready_pipe[2];
    sigset_t caller_mask, pending;
    bool is_ready, has_been_ready;
    struct output_relay relays[2];
    size_t relay_count;
};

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
    bool has_ended = false;
    int status = 0;

    supervisor->is_ready = false;
    while (!has_ended) {
        poll(watched, ARRAY_SIZE(watched), -1);
        /* The signals are read first, so that the SIGCHLD of a later death ends the next poll. */
        pass_signals(supervisor, child);
        has_ended = waitpid(child, &status, WNOHANG) == child;
        if (read(supervisor->ready_pipe[0], &(char){0}, 1) == 1) {
            note_readiness(supervisor, child);
            if (!has_ended)
                raise(SIGCHLD); /* One more round passes on the signals that have waited. */
        }
    }
    return status;
}

static bool is_told_to_stop(const struct supervisor *supervisor)
{
    return sigismember(&supervisor->pending, SIGINT) ||
           sigismember(&supervisor->pending, SIGQUIT) || sigismember(&supervisor->pending, SIGTERM);
}

static int prepare_for_stalled_swap(struct supervisor *supervisor)
{
    int error = memory_reserve_start(supervisor->supervision->reserve_bytes);

    for (int fd = STDOUT_FILENO; !error && fd <= STDERR_FILENO; fd++) {
        if (!(error = output_relay_start(&supervisor->relays[supervisor->relay_count], fd)))
            supervisor->relay_count++;
    }
    return error;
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
    return supervisor->supervision->reserve_bytes ? prepare_for_stalled_swap(supervisor) : 0;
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

/* Returns whether to start another child. */
static bool handle_end(struct supervisor *supervisor, int status, int *exit_status)
{
    if (status == 0 && supervisor->is_ready) {
        *exit_status = EXIT_SUCCESS;
        return false;
    }
    memory_reserve_release(FORK_BYTES);
    log_death(supervisor, status);
    if (!supervisor->has_been_ready || (!supervisor->is_ready && is_told_to_stop(supervisor)))
        return false;
    if (!supervisor->is_ready)
        clock_sleep(RETRY_PAUSE_NS);
    supervisor->is_ready = false;
    return true;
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
        if (child < 0 && !supervisor.has_been_ready)
            error = -errno;
        else if (!handle_end(&supervisor,
                             child < 0 ? W_EXITCODE(EXIT_FAILURE, 0) : watch(&supervisor, child),
                             exit_status))
            break;
    }
    while (supervisor.relay_count)
        output_relay_stop(&supervisor.relays[--supervisor.relay_count]);
    if (error)
        log_line("cannot start %s: %s", supervision->child_name, strerror(-error));
    return -1;
}

void supervisor_report_ready(int fd)
{
    write(fd, "", 1);
    close(fd);
}
