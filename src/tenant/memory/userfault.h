/*
 * The library's userfaultfds. Two of them only report: they are registered for write protection,
 * protect nothing, and so deliver the events of munmap, mremap and madvise and never a fault. The
 * third holds back stores while pages are moved.
 *
 * A mapping can be registered with one userfaultfd only. Ours give way to the program's own.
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

/* The descriptor on which a watch's events arrive. Each event blocks its thread until it is read.
 */
int userfault_events_fd(enum userfault_watch watch);

/* Whether some thread has changed a watched mapping, and its event has not been read yet. */
bool userfault_has_unread_event(enum userfault_watch watch);

void userfault_watch(enum userfault_watch watch, uint64_t start, uint64_t end);

/* Returns false if the range belongs to another userfaultfd. */
bool userfault_unwatch(enum userfault_watch watch, uint64_t start, uint64_t end);

/* Whether stores can be held back, the kernel's included. That takes privilege, and Linux 5.19. */
bool userfault_can_freeze(void);

/*
 * Until the thaw, every store into the range waits. The range is not watched, and its pages are
 * present. Call userfault_thaw() even after a failure.
 */
bool userfault_freeze(uint64_t start, uint64_t end);

/* False if a raw system call has put another mapping into the range since the freeze. */
bool userfault_is_still_frozen(uint64_t start, uint64_t end);

/* The stores go on, in whatever the range now maps. */
void userfault_thaw(uint64_t start, uint64_t end);
