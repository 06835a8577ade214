/*
 * The thread that reads the userfaultfds' events. It sees the changes to the memory map that pass
 * no hook: raw system calls, and glibc's internal calls. Each such call blocks until its event has
 * been read, so the thread never takes process_lock(), which the blocked thread may hold.
 *
 * Any thread may call the functions below, while it holds process_lock().
 */
#pragma once

/* Both are idempotent. No thread is started if the process may not use userfaultfd. */
void map_events_start(void);
void map_events_stop(void);

/*
 * Waits until pending events have been read. Call it before adding a range, so that an event for an
 * earlier mapping at the same address is not applied to the new range.
 */
void map_events_catch_up(void);

/* For the child of a fork, which has no such thread. */
void map_events_reset(void);
