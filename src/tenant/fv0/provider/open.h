/*
 * Opening and closing a software device. This is the top of fv0's provider, whose soft_NAME
 * functions have the signatures and error conventions of the ibv_NAME verbs.
 *
 * Any thread may call these functions, which take process_lock().
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

struct ibv_context *soft_open_device(struct ibv_device *device);
int soft_close_device(struct ibv_context *verbs);

/* Whether the descriptor is the `cmd_fd` of an open context, or a duplicate of it. */
bool soft_owns_descriptor(int cmd_fd);

/* Whether the device's isolation mode needs the gate. */
bool soft_needs_gate(struct ibv_context *verbs);

/*
 * In the child of a fork: drops everything that belongs to the parent, and leaves each context
 * disconnected. Hold process_lock().
 */
void soft_after_fork_in_child(void);
