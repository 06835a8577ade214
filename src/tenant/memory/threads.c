#include "tenant/memory/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/os/thread.h"
#include "tenant/memory/map_lock.h"
#include "tenant/memory/proc.h"

/* The link count of /proc/self/task is this number plus the number of threads. */
#define LINKS_OF_EMPTY_FOLDER 2

static _Atomic uint32_t started, ended;
static HOOK_THREAD_LOCAL bool is_own;
static pthread_rwlock_t work_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

int threads_start(pthread_t *thread, void *(*run)(void *argument), void *argument)
{
    int error = thread_start_quiet(thread, "fairverbs", run, argument);

    started += !error;
    return error;
}

void threads_enter(void)
{
    is_own = true;
}

void threads_leave(void)
{
    ended++;
}

void threads_rejoin(void)
{
    ended--;
}

void threads_begin_work(void)
{
    pthread_rwlock_rdlock(&work_lock);
}

void threads_end_work(void)
{
    pthread_rwlock_unlock(&work_lock);
}

void threads_pause_own(void)
{
    pthread_rwlock_wrlock(&work_lock);
}

void threads_resume_own(void)
{
    pthread_rwlock_unlock(&work_lock);
}

/*
 * `started` is read before /proc and `ended` after it. So a library thread that starts or exits
 * meanwhile can only make the answer false.
 */
bool threads_caller_is_alone(void)
{
    uint32_t own = started;
    struct stat tasks;

    if (is_own || stat("/proc/self/task", &tasks))
        return false;
    own -= ended;
    return tasks.st_nlink == LINKS_OF_EMPTY_FOLDER + 1 + (nlink_t)own;
}

struct thread_search {
    bool (*test)(const struct blocked_call *call, void *argument);
    void *argument;
};

/* The file reads "running", or the call's number and then its arguments in hexadecimal. */
static bool test_thread(int folder, const char *name, void *argument)
{
    const struct thread_search *search = argument;
    struct blocked_call call;
    struct proc_file file;
    char path[NAME_MAX + sizeof("/syscall")];

    stpcpy(stpcpy(path, name), "/syscall");
    if (!proc_open(&file, folder, path))
        return errno != ENOENT && errno != ESRCH;

    char *line = proc_next_line(&file), *at = line;
    proc_close(&file);
    if (line)
        call.number = strtol(line, &at, 10);
    if (at == line)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(call.arguments); i++)
        call.arguments[i] = strtoull(at, &at, 16);
    return search->test(&call, search->argument);
}

bool threads_any_blocked(bool (*test)(const struct blocked_call *call, void *argument),
                         void *argument)
{
    return proc_any_entry("/proc/self/task", test_thread, &(struct thread_search){test, argument});
}

void threads_reset_in_child(void)
{
    started = ended = 0;
    work_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}
