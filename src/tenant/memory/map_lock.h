/*
 * Keeps the program's changes of its memory map apart from ours. Each intercepted call holds this
 * lock shared, and whoever moves pages holds it exclusively.
 *
 * An intercepted call can come from inside an allocator, and can lead into another library's hooks,
 * which take locks of their own. So the exclusive holder never allocates or frees, and never waits
 * for the lock without a limit.
 */
#pragma once

#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

/* For variables that the hooks use: glibc would allocate any other kind on first use. */
#define HOOK_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* These may nest. */
void map_lock_shared(void);
void map_unlock_shared(void);

/* One thread at a time calls this. Returns false if other threads stay too long in their calls. */
bool map_try_lock_exclusive(void);
void map_unlock_exclusive(void);

void map_lock_reset_in_child(void);

/* While this is above zero, the thread's calls are the library's own and are not intercepted. */
extern HOOK_THREAD_LOCAL volatile int map_calls_are_own;

/* A system call that neither our hooks nor those of a registration cache take for the program's. */
#define OWN_CALL(number, ...) map_own_call(number, (const unsigned long[6]){__VA_ARGS__})

long map_own_call(long number, const unsigned long *arguments);
