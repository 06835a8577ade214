/*
 * The control verbs for shared segments, protection domains, memory regions and memory windows.
 * Each returns 0 or a negative errno, and runs on the session thread of the context's client.
 */
#pragma once

#include "host/nic/control/command.h"

int memory_share(const struct command *command);
int memory_unshare(const struct command *command);
int pd_alloc(const struct command *command);
int pd_dealloc(const struct command *command);
int mr_register(const struct command *command);
int mr_reregister(const struct command *command);
int mr_attach(const struct command *command);
int mr_deregister(const struct command *command);
int mw_alloc(const struct command *command);
int mw_dealloc(const struct command *command);
int memory_enable_kernel_copies(const struct command *command);
