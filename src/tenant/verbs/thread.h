/* The library's own threads. Hold process_lock() to start one. */
#pragma once

#include <pthread.h>

/* Starts it with every signal blocked, and counts it. Returns 0 or a negative errno. */
int thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument);

/* A thread's last act. The process may then seem to have one of the program's, which is safe. */
void thread_uncount(void);
