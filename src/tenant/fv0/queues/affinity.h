/*
 * Keeps polling threads off the engine's core. With several pollers on one core and the engine
 * alone on another, the kernel keeps migrating a poller to the engine's core, where each stalls the
 * other. So a thread that is found there loses that core from its affinity mask, until it stops
 * polling.
 *
 * Pollers narrow their own masks, and context threads restore them. One spinlock covers the table
 * of narrowed threads.
 */
#pragma once

/* Call from a polling thread. `reserved_cpu` is negative if the engine keeps no core. */
void affinity_avoid(int reserved_cpu);

/*
 * The first function restores the masks of threads that have not polled since it was last called.
 * The second restores every mask.
 */
void affinity_restore_idle(void);
void affinity_restore_all(void);

/* In the child of a fork: restores the caller's mask, and forgets the parent's threads. */
void affinity_after_fork(void);
