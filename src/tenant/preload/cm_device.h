/*
 * /dev/infiniband/rdma_cm: the descriptors that stand for it, and the commands that librdmacm
 * writes to them. See abi/cm_protocol.h. Errors are negative errnos.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

/* Whether opening this path is to give a channel of ours, and not the kernel's. */
bool cm_device_is_emulated(const char *path);

/* `flags` are open()'s. Returns the descriptor. */
int cm_device_open(int flags);

/* One load in a process that has opened no channel. Safe in a signal handler; keeps errno. */
bool cm_device_owns_fd(int fd);

/* If `status` is that of a channel, makes it that of the character device. */
void cm_device_fix_stat(int fd, struct stat *status);

/* Executes one command, with the kernel's contract. */
int cm_device_write(int fd, const void *command, size_t size);
