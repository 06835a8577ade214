#include "tools/run/supervise.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/*
 * Whether the child has received this signal too. A terminal signals the whole foreground process
 * group, except that a hang-up goes only to the session leader.
 */
static bool has_reached_child(const siginfo_t *info)
{
    return info->si_code == SI_KERNEL && !(info->si_signo == SIGHUP && getsid(0) == getpid());
}

static int wait_and_forward_signals(pid_t child, const sigset_t *signals)
{
    siginfo_t info;
    int status;

    while (waitpid(child, &status, WNOHANG) != child) {
        if (sigwaitinfo(signals, &info) > 0 && info.si_signo != SIGCHLD &&
            !has_reached_child(&info))
            kill(child, info.si_signo);
    }
    return status;
}

static void reraise_signal(int number)
{
    sigset_t only;

    prctl(PR_SET_DUMPABLE, 0); /* Our core dump would overwrite the command's. */
    signal(number, SIG_DFL);
    sigemptyset(&only);
    sigaddset(&only, number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    _exit(128 + number); /* Process 1 of a container survives the signal. */
}

int supervise_fork(int *exit_status, struct reason *reason)
{
    sigset_t signals, previous_mask;
    pid_t parent = getpid();

    /* Job control signals must stop the parent too, or the shell would not see the job stop. */
    sigfillset(&signals);
    sigdelset(&signals, SIGTSTP);
    sigdelset(&signals, SIGTTIN);
    sigdelset(&signals, SIGTTOU);
    sigprocmask(SIG_BLOCK, &signals, &previous_mask);

    /* If SIGCHLD were ignored, the kernel would discard the child's status. */
    sighandler_t previous_action = signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child < 0)
        return reason_set(reason, -errno, "cannot start the command: %s", strerror(errno));
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* The parent cannot forward SIGKILL. */
        if (getppid() != parent)
            raise(SIGKILL);
        signal(SIGCHLD, previous_action);
        sigprocmask(SIG_SETMASK, &previous_mask, NULL);
        return 0;
    }

    int status = wait_and_forward_signals(child, &signals);
    if (WIFSIGNALED(status))
        reraise_signal(WTERMSIG(status));
    sigprocmask(SIG_SETMASK, &previous_mask, NULL);
    *exit_status = WEXITSTATUS(status);
    return 1;
}
