#include "tools/common/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "tools/common/interrupt.h"

#define POLL_NS (10 * MILLISECOND)
#define EXIT_CANNOT_RUN 127

/* perftest ends a timed run with SIGALRM, so it must not inherit a blocked or ignored signal. */
static void reset_signals(void)
{
    sigset_t none;

    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static _Noreturn void exec_child(const struct command_line *command, int output, int line,
                                 pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_CANNOT_RUN);
    setsid();
    reset_signals();
    dup2(line < 0 ? output : line, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    dup2(line < 0 ? open("/dev/null", O_RDONLY | O_CLOEXEC) : line, STDIN_FILENO);
    for (size_t i = 0; i < command->variable_count; i++) {
        if (command->variables[i].value)
            setenv(command->variables[i].name, command->variables[i].value, 1);
        else
            unsetenv(command->variables[i].name);
    }
    execvp(command->words[0], command->words);
    log_line("cannot run %s: %s", command->words[0], strerror(errno));
    _exit(EXIT_CANNOT_RUN);
}

static int start(struct child *child, const char *name, const struct command_line *command,
                 int line)
{
    pid_t parent = getpid();
    int output = memfd_create("output", MFD_CLOEXEC);

    /* If SIGCHLD was inherited as ignored, the kernel would discard exit statuses. */
    signal(SIGCHLD, SIG_DFL);

    pid_t pid = output < 0 ? -1 : fork();
    if (pid == 0)
        exec_child(command, output, line, parent);
    if (pid < 0) {
        int error = -errno;

        log_line("cannot start %s: %s", name, strerror(-error));
        if (output >= 0)
            close(output);
        return error;
    }
    *child = (struct child){.pid = pid, .output = output, .line = -1};
    snprintf(child->name, sizeof(child->name), "%s", name);
    return 0;
}

int child_start(struct child *child, const char *name, const struct command_line *command)
{
    return start(child, name, command, -1);
}

int child_start_with_socket(struct child *child, const char *name,
                            const struct command_line *command)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
        log_line("cannot start %s: %s", name, strerror(errno));
        return -errno;
    }

    int error = start(child, name, command, ends[1]);
    close(ends[1]);
    if (error)
        close(ends[0]);
    else
        child->line = ends[0];
    return error;
}

bool child_has_ended(struct child *child)
{
    if (!child->has_ended)
        child->has_ended = waitpid(child->pid, &child->status, WNOHANG) == child->pid;
    return child->has_ended;
}

static int report_exit(struct child *child)
{
    if (WIFSIGNALED(child->status))
        return child_fail(child, "died of a signal: %s", strsignal(WTERMSIG(child->status)));
    if (WEXITSTATUS(child->status))
        return child_fail(child, "exited with status %d", WEXITSTATUS(child->status));
    return child_fail(child, "ended too early");
}

int child_check_running(struct child *child)
{
    return child_has_ended(child) ? report_exit(child) : 0;
}

int child_await(struct child *child, bool (*condition)(void *context), void *context,
                const char *goal)
{
    uint64_t deadline_ns = clock_now_ns() + CHILD_TIMEOUT_NS;

    for (;;) {
        /* Check for the exit first, so that the condition sees all that the child did before it. */
        bool has_ended = child_has_ended(child);

        if (condition(context))
            return 0;
        if (has_ended)
            return report_exit(child);
        if (clock_now_ns() > deadline_ns)
            return child_fail(child, "did not %s within %d s", goal,
                              (int)(CHILD_TIMEOUT_NS / SECOND));
        if (interrupt_sleep(POLL_NS))
            return -EINTR;
    }
}

static bool has_succeeded(void *context)
{
    const struct child *child = context;

    return child->has_ended && child->status == 0;
}

int child_finish(struct child *child)
{
    return child_await(child, has_succeeded, child, "finish");
}

int child_read_line(struct child *child, char *line, size_t size, uint64_t timeout_ns,
                    const char *goal)
{
    uint64_t deadline_ns = clock_now_ns() + timeout_ns;

    for (size_t used = 0; used < size && clock_now_ns() < deadline_ns;) {
        if (interrupt_sleep(0))
            return -EINTR;
        if (poll(&(struct pollfd){.fd = child->line, .events = POLLIN}, 1, POLL_NS / MILLISECOND) <=
            0)
            continue;

        ssize_t waiting = recv(child->line, line + used, size - used, MSG_PEEK);
        if (waiting <= 0) {
            child_close_input(child);
            return child->has_ended ? report_exit(child) : child_fail(child, "closed its output");
        }

        char *end = memchr(line + used, '\n', waiting);
        used += recv(child->line, line + used, end ? end + 1 - (line + used) : waiting, 0);
        if (end) {
            *end = '\0';
            return 0;
        }
    }
    return child_fail(child, "did not %s within %d s", goal, (int)(timeout_ns / SECOND));
}

static void wait_for_exit(struct child *child, uint64_t timeout_ns)
{
    for (uint64_t end_ns = clock_now_ns() + timeout_ns;
         !child_has_ended(child) && clock_now_ns() < end_ns;)
        clock_sleep(MILLISECOND);
}

void child_close_input(struct child *child)
{
    if (!child->pid)
        return;
    shutdown(child->line, SHUT_WR);
    wait_for_exit(child, CHILD_TIMEOUT_NS / 4);
}

void child_signal(struct child *child, int number)
{
    /* The pid cannot be reused until we have reaped the child. */
    if (child->pid && !child->has_ended)
        kill(child->pid, number);
}

void child_stop(struct child *child)
{
    if (!child->pid)
        return;
    child_signal(child, SIGKILL);

    /* Even SIGKILL does not end a process that is stuck inside the kernel. */
    wait_for_exit(child, CHILD_TIMEOUT_NS);
    if (!child->has_ended)
        log_line("%s, process %d, outlives SIGKILL", child->name, child->pid);
    close(child->output);
    if (child->line >= 0)
        close(child->line);
    *child = (struct child){0};
}

struct child_output child_read_output(const struct child *child)
{
    struct child_output output = {0};
    struct stat status;

    if (fstat(child->output, &status) == 0) {
        size_t size = min_u64(status.st_size, sizeof(output.text) - 1);

        if (pread(child->output, output.text, size, status.st_size - (off_t)size) < 0)
            output.text[0] = '\0';
    }
    return output;
}

int child_fail(struct child *child, const char *format, ...)
{
    struct child_output output = child_read_output(child);
    char what[200];
    char *rest;
    va_list arguments;

    if (child->is_reported)
        return -ECHILD;
    child->is_reported = true;

    va_start(arguments, format);
    vsnprintf(what, sizeof(what), format, arguments);
    va_end(arguments);
    log_line("%s %s%s", child->name, what, *output.text ? "; it wrote:" : "");

    for (char *tab = output.text; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    for (char *line = strtok_r(output.text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        log_line("  | %s", line);
    return -ECHILD;
}
