#include "bench/harness/system_calls.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "base/log.h"
#include "tools/common/child.h"

#define MAX_THREADS 64
/* What a stop at a system call reports, under PTRACE_O_TRACESYSGOOD. */
#define SYSTEM_CALL_STOP (SIGTRAP | 0x80)

struct tracer {
    pid_t child;
    pid_t threads[MAX_THREADS]; /* The threads that are still traced. */
    size_t thread_count;
    uint64_t stops; /* A call stops its thread on the way in, and on the way out. */
};

static int seize_threads(struct tracer *tracer)
{
    char path[32];
    int error = 0;

    snprintf(path, sizeof(path), "/proc/%d/task", tracer->child);

    DIR *threads = opendir(path);
    if (!threads)
        return -errno;
    for (struct dirent *entry; !error && (entry = readdir(threads));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);

        if (thread == 0)
            continue;
        if (tracer->thread_count == MAX_THREADS)
            error = -E2BIG;
        else if (ptrace(PTRACE_SEIZE, thread, NULL, (long)PTRACE_O_TRACESYSGOOD))
            error = -errno;
        else
            tracer->threads[tracer->thread_count++] = thread;
    }
    closedir(threads);
    return error;
}

/* If the thread has stopped, resumes it with `request`. Returns whether it is still traced. */
static bool serve_thread(struct tracer *tracer, pid_t thread, int request)
{
    /* Do not reap the main thread: its exit status belongs to the child's struct child. */
    int events = WSTOPPED | (thread == tracer->child ? 0 : WEXITED);
    siginfo_t stop = {0};

    if (waitid(P_PID, thread, &stop, events | WNOHANG | __WALL))
        return false;
    if (stop.si_pid == 0)
        return true;
    if (stop.si_code != CLD_TRAPPED)
        return false;
    tracer->stops += stop.si_status == SYSTEM_CALL_STOP;

    /* Pass on a real signal. A stop that ptrace itself caused has a status above the signals. */
    long signal_number = stop.si_status < NSIG ? stop.si_status : 0;
    ptrace(request, thread, NULL, signal_number);
    return request != PTRACE_DETACH;
}

/* Stops every thread, and then answers each stop with `request` while any thread is traced. */
static void serve(struct tracer *tracer, int request, uint64_t duration_ns, const sigset_t *wake)
{
    uint64_t deadline_ns = clock_now_ns() + duration_ns;

    for (size_t i = 0; i < tracer->thread_count; i++)
        ptrace(PTRACE_INTERRUPT, tracer->threads[i], NULL, NULL);
    for (;;) {
        for (size_t i = tracer->thread_count; i-- > 0;) {
            if (!serve_thread(tracer, tracer->threads[i], request))
                tracer->threads[i] = tracer->threads[--tracer->thread_count];
        }

        uint64_t now_ns = clock_now_ns();
        if (tracer->thread_count == 0 || now_ns >= deadline_ns)
            return;

        struct timespec left = clock_timespec(deadline_ns - now_ns);
        sigtimedwait(wake, NULL, &left);
    }
}

int system_calls_count(pid_t child, uint64_t duration_ns, uint64_t *count)
{
    struct tracer tracer = {.child = child};
    sigset_t wake, previous;

    sigemptyset(&wake);
    sigaddset(&wake, SIGCHLD);
    sigprocmask(SIG_BLOCK, &wake, &previous);

    int error = seize_threads(&tracer);
    if (error)
        log_line("cannot trace process %d to count its system calls: %s", child, strerror(-error));
    else
        serve(&tracer, PTRACE_SYSCALL, duration_ns, &wake);
    serve(&tracer, PTRACE_DETACH, CHILD_TIMEOUT_NS, &wake);
    sigprocmask(SIG_SETMASK, &previous, NULL);
    *count = tracer.stops / 2;
    return error;
}
