/*
 * Emulates /dev/infiniband/rdma_cm. Opening it gives a channel, which is a connection to the
 * daemon, and the commands that librdmacm writes there become requests. See abi/cm_protocol.h.
 * Errors are negative errnos.
 *
 * Any thread may call these functions, and there is no lock. The table of descriptors is atomic,
 * and each command has its own reply socket.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

/* Whether opening this path should give an emulated channel, and not the kernel's device. */
bool cm_device_is_emulated(const char *path);

/* `flags` are open()'s. Returns the descriptor. */
int cm_device_open(int flags);

/*
 * Whether `fd` is a channel. It costs one load in a process that has opened none, is safe in a
 * signal handler, and preserves errno.
 */
bool cm_device_owns_fd(int fd);

/* If `status` describes a channel, changes it to describe the character device. */
void cm_device_fix_stat(int fd, struct stat *status);

/* Executes one command, with the kernel's contract. */
int cm_device_write(int fd, const void *command, size_t size);
