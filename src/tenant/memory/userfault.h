/*
 * The library's three userfaultfds. Two only watch: their ranges are registered for write
 * protection but never protected, so they deliver the events of munmap(), mremap() and madvise(),
 * and never a fault. The third freezes pages during a move.
 *
 * A mapping can be registered with only one userfaultfd, so the library's give way to the
 * program's.
 *
 * The descriptors are opened and closed as map_events.h starts and stops its thread, under
 * process_lock(). Any thread may call the other functions.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum userfault_watch {
    WATCH_REGISTERED, /* Whole mappings that hold registered memory. */
    WATCH_MOVED,      /* Moved pages. */
    WATCH_COUNT,
};

/* Returns false if the process may not use userfaultfd. The other calls then do nothing. */
bool userfault_open(void);
void userfault_close(void);

/*
 * The descriptor on which a watch's events arrive. The thread that caused an event blocks until the
 * event is read.
 */
int userfault_events_fd(enum userfault_watch watch);

/* Whether some thread has changed a watched mapping, and its event has not been read yet. */
bool userfault_has_unread_event(enum userfault_watch watch);

void userfault_watch(enum userfault_watch watch, uint64_t start, uint64_t end);

/* Returns false if the range belongs to another userfaultfd. */
bool userfault_unwatch(enum userfault_watch watch, uint64_t start, uint64_t end);

/* Whether stores can be blocked, including the kernel's. That needs privilege and Linux 5.19. */
bool userfault_can_freeze(void);

/*
 * Blocks every store into the range until the thaw. The range must not be watched, and its pages
 * must be present. Call userfault_thaw() even after a failure.
 */
bool userfault_freeze(uint64_t start, uint64_t end);

/* False if a raw system call has put another mapping into the range since the freeze. */
bool userfault_is_still_frozen(uint64_t start, uint64_t end);

/* Resumes the blocked stores, which land in whatever the range now maps. */
void userfault_thaw(uint64_t start, uint64_t end);
