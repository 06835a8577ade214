#include "tools/common/background.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/self.h"

/*
 * Avoids setsid(), which would also give a daemon its own autogroup (see sched(7)). sched_yield()
 * would then not reliably pass a core between the engine and a poller that is bound to that core.
 */
static void detach_from_terminal(void)
{
    int terminal = open("/dev/tty", O_RDONLY | O_NOCTTY | O_NONBLOCK);

    setpgid(0, 0);
    if (terminal >= 0)
        ioctl(terminal, TIOCNOTTY);
}

static _Noreturn void execute_detached(const char *program, char *const argv[], int output)
{
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    detach_from_terminal();
    if (fork() != 0)
        _exit(0);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    closefrom(STDERR_FILENO + 1);
    if (chdir("/") == 0)
        execv(program, argv);
    log_line("cannot run %s: %s", program, strerror(errno));
    _exit(1);
}

int background_start(char *const argv[], struct reason *first_line)
{
    char program[PATH_MAX];
    int output[2];
    int error = self_find(argv[0], program, first_line);

    if (error)
        return error;
    if (pipe(output))
        return reason_set(first_line, -errno, "cannot make a pipe: %s", strerror(errno));

    pid_t child = fork();
    if (child == 0)
        execute_detached(program, argv, output[1]);
    if (child < 0)
        error = reason_set(first_line, -errno, "cannot start %s: %s", argv[0], strerror(errno));
    close(output[1]);
    if (!error) {
        waitpid(child, NULL, 0);
        *first_line = (struct reason){0};
        if (read(output[0], first_line->text, sizeof(first_line->text) - 1) > 0)
            first_line->text[strcspn(first_line->text, "\n")] = '\0';
    }
    close(output[0]);
    return error;
}
