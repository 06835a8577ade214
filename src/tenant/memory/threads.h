/* The process's threads: the library's own, and what /proc says of the program's. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/*
 * Starts a thread of the library's, with every signal blocked. Returns 0 or a negative errno. Hold
 * process_lock(), or be at work.
 */
int threads_start(pthread_t *thread, void *(*run)(void *argument), void *argument);

/* Such a thread calls these first and last. After the second it counts as the program's. */
void threads_enter(void);
void threads_leave(void);

/* Our threads store into the heap only between these two calls, or under process_lock(). */
void threads_begin_work(void);
void threads_end_work(void);

/* Waits until none of our threads is at work, and keeps them all from starting. */
void threads_pause_own(void);
void threads_resume_own(void);

/* Whether the caller is the program's only thread. A no can be wrong, but a yes cannot. */
bool threads_caller_is_alone(void);

struct blocked_call {
    long number;
    uint64_t arguments[3];
};

/*
 * Calls `test` for each thread that sleeps in a system call, until `test` returns true. Returns
 * whether it did, or true if /proc does not tell.
 */
bool threads_any_blocked(bool (*test)(const struct blocked_call *call, void *argument),
                         void *argument);

void threads_reset_in_child(void);
