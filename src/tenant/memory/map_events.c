#include "tenant/memory/map_events.h"

#include <linux/userfaultfd.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "tenant/memory/map_lock.h"
#include "tenant/memory/pages.h"
#include "tenant/memory/ranges.h"
#include "tenant/memory/threads.h"
#include "tenant/memory/userfault.h"

/* The wait is bounded, because other threads can keep producing new, unrelated events. */
#define CATCH_UP_LIMIT_NS (50 * MILLISECOND)

static bool has_tried;
static int stop_fd = -1; /* Open while the thread runs. */
static pthread_t thread;

static bool take_event(struct page_loss *loss, int fd)
{
    struct uffd_msg event;

    if (read(fd, &event, sizeof(event)) != sizeof(event))
        return false;
    if (event.event == UFFD_EVENT_REMAP) {
        loss->start = event.arg.remap.from;
        loss->end = event.arg.remap.from + event.arg.remap.len;
    } else {
        loss->start = event.arg.remove.start;
        loss->end = event.arg.remove.end;
    }
    loss->spares_shared = event.event == UFFD_EVENT_REMOVE;
    return event.event != UFFD_EVENT_PAGEFAULT;
}

/*
 * A raw MADV_DONTNEED must zero moved pages before its caller continues, and the caller continues
 * as soon as its event is read. So the range is read from the blocked call's arguments in /proc,
 * before the event is.
 */
static bool discard_for(const struct blocked_call *call, void *unused)
{
    (void)unused;
    if (call->number == SYS_madvise && pages_advice_discards((int)call->arguments[2])) {
        map_lock_shared();
        pages_discard(call->arguments[0], call->arguments[1], (int)call->arguments[2]);
        map_unlock_shared();
    }
    return false;
}

static void *run(void *unused)
{
    struct pollfd sources[WATCH_COUNT + 1] = {[WATCH_COUNT] = {.fd = stop_fd, .events = POLLIN}};
    bool is_over = false;

    threads_enter();
    for (enum userfault_watch watch = 0; watch < WATCH_COUNT; watch++)
        sources[watch] = (struct pollfd){.fd = userfault_events_fd(watch), .events = POLLIN};
    while (!is_over) {
        if (poll(sources, ARRAY_SIZE(sources), -1) <= 0)
            continue;
        if (sources[WATCH_MOVED].revents & POLLIN)
            threads_any_blocked(discard_for, NULL);
        for (enum userfault_watch watch = 0; watch < WATCH_COUNT; watch++) {
            if (sources[watch].revents & POLLIN)
                ranges_mark_lost_atomically(take_event, sources[watch].fd);
            is_over |= sources[watch].revents & ~POLLIN;
        }
        is_over |= sources[WATCH_COUNT].revents;
    }
    /* Close first. glibc discards this thread's stack at exit, and nobody would read that event. */
    userfault_close();
    threads_leave();
    return unused;
}

static void forget_thread(void)
{
    if (stop_fd >= 0)
        close(stop_fd);
    stop_fd = -1;
    userfault_close();
}

void map_events_start(void)
{
    if (has_tried)
        return;
    has_tried = true;
    if (!userfault_open())
        return;
    stop_fd = eventfd(0, EFD_CLOEXEC);
    if (stop_fd < 0 || threads_start(&thread, run, NULL))
        forget_thread();
}

void map_events_stop(void)
{
    if (stop_fd >= 0) {
        eventfd_write(stop_fd, 1);
        pthread_join(thread, NULL);
    }
    map_events_reset();
}

void map_events_catch_up(void)
{
    for (enum userfault_watch watch = 0; watch < WATCH_COUNT; watch++) {
        uint64_t start_ns = clock_now_ns();

        while (userfault_has_unread_event(watch) && clock_now_ns() - start_ns < CATCH_UP_LIMIT_NS)
            sched_yield();
    }
}

void map_events_reset(void)
{
    forget_thread();
    has_tried = false;
}
