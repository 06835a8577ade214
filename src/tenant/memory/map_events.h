/*
 * The thread that reads the userfaultfds' events. It sees the changes of the memory map that pass
 * no hook: raw system calls, and glibc's calls of its own functions. Hold process_lock().
 */
#pragma once

/* These do nothing if the thread runs already, or does not, or if there is no userfaultfd. */
void map_events_start(void);
void map_events_stop(void);

/* Call before adding a range, so that no event for an earlier mapping is applied to it. */
void map_events_catch_up(void);

/* For the child of a fork, which has no such thread. */
void map_events_reset(void);
