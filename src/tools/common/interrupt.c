#include "tools/common/interrupt.h"

#include <errno.h>
#include <signal.h>

#include "base/clock.h"

static volatile sig_atomic_t caught;

static void record_signal(int number)
{
    caught = number;
}

static void set_handler(void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

void interrupt_catch(void)
{
    set_handler(record_signal);
}

int interrupt_sleep(uint64_t duration_ns)
{
    if (!caught && duration_ns)
        clock_sleep(duration_ns);
    return caught ? -EINTR : 0;
}

void interrupt_release(void)
{
    set_handler(SIG_DFL);
    if (caught)
        raise(caught);
}
