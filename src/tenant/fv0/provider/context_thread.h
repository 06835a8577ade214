/*
 * Each open context has a thread, which sleeps on a socket until the engine wakes it. The thread:
 *
 * - serves the staged path while no thread of the program polls;
 * - starts the map thread when the engine reports busy regions;
 * - restores the affinity of threads that have stopped polling;
 * - fails the device when the socket closes, which means that the daemon has died.
 *
 * It takes `staging.lock` to copy, and process_lock() only to fail the device.
 */
#pragma once

#include "tenant/fv0/core/context.h"

/* Hold process_lock(). Returns 0 or a negative errno. */
int context_thread_start(struct soft_context *context);

/* Stops the map thread too. Do not hold process_lock(), which either thread may need. */
void context_thread_stop(struct soft_context *context);
