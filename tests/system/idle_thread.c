/* Preloaded into a stock program, this gives the program a second thread before main() runs. */
#include <unistd.h>

#include "base/os/thread.h"

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

__attribute__((constructor)) static void start_idle_thread(void)
{
    pthread_t thread;

    if (thread_start_quiet(&thread, "idle", idle, NULL))
        _exit(1);
}
