/*
 * /dev/infiniband/rdma_cm: the descriptors that stand for it, and the commands that librdmacm
 * writes to them. See abi/cm_protocol.h. Errors are negative errnos.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

/* Whether opening this path is to give a channel of ours, and not the kernel's. */
bool channel_is_wanted(const char *path);

/* `flags` are open()'s. Returns the descriptor. */
int channel_open(int flags);

/* One load in a process that has opened no channel. Safe in a signal handler; keeps errno. */
bool channel_is(int fd);

/* If `status` is that of a channel, makes it that of the character device. */
void channel_disguise(int fd, struct stat *status);

/* Executes one command, with the kernel's contract. */
int channel_write(int fd, const void *command, size_t size);
