/*
 * Turns SIGINT and SIGTERM into the error -EINTR, so that a command can unwind and stop its
 * children before it exits. The commands pass -EINTR up without logging it. The only state is one
 * flag, which the signal handler sets.
 */
#pragma once

#include <stdint.h>

void interrupt_catch(void);

/* Sleeps, and returns 0. Returns -EINTR if a signal has been caught before or during the sleep. */
int interrupt_sleep(uint64_t duration_ns);

/* Restores the default handlers, and raises the caught signal again, if there was one. */
void interrupt_release(void);
