#include "tools/run/supervise.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A terminal signals the whole job, apart from a hang-up, which goes to the session's leader. */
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

    prctl(PR_SET_DUMPABLE, 0); /* Our core would replace the command's. */
    signal(number, SIG_DFL);
    sigemptyset(&only);
    sigaddset(&only, number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    _exit(128 + number); /* The first process of a container is immune. */
}

int supervise_fork(int *exit_status, struct reason *reason)
{
    sigset_t signals, previous_mask;
    pid_t parent = getpid();

    /* Job control must stop us too, or the shell would not see that the job has stopped. */
    sigfillset(&signals);
    sigdelset(&signals, SIGTSTP);
    sigdelset(&signals, SIGTTIN);
    sigdelset(&signals, SIGTTOU);
    sigprocmask(SIG_BLOCK, &signals, &previous_mask);

    /* If it were ignored, the child's status would be lost. */
    sighandler_t previous_action = signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child < 0)
        return reason_set(reason, -errno, "cannot start the command: %s", strerror(errno));
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* The one signal that cannot be passed on. */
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
