/*
 * Starts and counts the library's own threads, and inspects the program's threads through /proc. A
 * move needs both: it is simple if the program has one thread, provided that the library's threads
 * keep still.
 *
 * Any thread may call these functions. The counts are atomic. One reader-writer lock is held shared
 * by each library thread while it works, and exclusively by a mover.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/*
 * Starts a library thread with every signal blocked. Returns 0 or a negative errno. Hold
 * process_lock(), or call between threads_begin_work() and threads_end_work().
 */
int threads_start(pthread_t *thread, void *(*run)(void *argument), void *argument);

/* A library thread calls these first and last. After the second it counts as the program's. */
void threads_enter(void);
void threads_leave(void);
/* Undoes threads_leave(). */
void threads_rejoin(void);

/* A library thread may write to the heap only between these calls, or under process_lock(). */
void threads_begin_work(void);
void threads_end_work(void);

/* Waits until no library thread is working, and keeps them all from starting work. */
void threads_pause_own(void);
void threads_resume_own(void);

/*
 * Whether the caller is the program's only thread. It can give a false negative, but never a false
 * positive.
 */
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
