/*
 * A reader-writer lock between the program's changes to its memory map and the library's. Each
 * intercepted call holds it shared, on any thread. A thread that moves pages holds it exclusively,
 * inside process_lock().
 *
 * An intercepted call can come from inside an allocator, and can enter another library's hooks,
 * which take locks of their own. To avoid deadlock, the exclusive holder never allocates or frees,
 * and gives up if it cannot get the lock in time.
 */
#pragma once

#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

/* For thread-locals that hooks use. With any other TLS model, glibc may allocate on first use. */
#define HOOK_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* Shared holds may nest. */
void map_lock_shared(void);
void map_unlock_shared(void);

/* Hold process_lock(). Returns false if other threads hold the lock shared for too long. */
bool map_try_lock_exclusive(void);
void map_unlock_exclusive(void);

void map_lock_reset_in_child(void);

/* While this is above zero, the thread's calls are the library's own and are not intercepted. */
extern HOOK_THREAD_LOCAL volatile int map_calls_are_own;

/*
 * Makes a system call that neither the preload's hooks nor a registration cache's treat as the
 * program's.
 */
#define OWN_CALL(number, ...) map_own_call(number, (const unsigned long[6]){__VA_ARGS__})

long map_own_call(long number, const unsigned long *arguments);
