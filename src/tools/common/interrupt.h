/*
 * Ctrl-C and SIGTERM as an error that unwinds a measurement, so that every child has gone by the
 * time we have. Throughout this folder -EINTR means that, and is the one error that goes
 * unreported.
 */
#pragma once

#include <stdint.h>

void interrupt_catch(void);

/* Returns 0, or -EINTR as soon as a signal has been caught. */
int interrupt_sleep(uint64_t duration_ns);

/* Stops catching, and dies of the signal that was caught, if any. */
void interrupt_release(void);
