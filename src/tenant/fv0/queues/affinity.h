/*
 * Keeping pollers off the engine's core. With several of them on one core and the engine alone on
 * another, the kernel keeps moving one across, where it stalls the engine and waits behind it. So a
 * thread that is found there loses that core from its mask, until it stops polling.
 */
#pragma once

/* Call from a polling thread. `reserved_cpu` is negative if the engine keeps no core. */
void affinity_avoid(int reserved_cpu);

/* Gives their masks back to threads that have not polled since the last call, or to all. */
void affinity_restore_idle(void);
void affinity_restore_all(void);

/* In a child of fork, whose one thread has a new id. */
void affinity_after_fork(void);
