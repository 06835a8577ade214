/*
 * The control verbs for shared segments, protection domains, memory regions and memory windows.
 * Each returns 0 or a negative errno, and runs on the session thread of the context's client.
 */
#pragma once

#include "host/nic/control/command.h"

int memory_verbs_share(const struct command *command);
int memory_verbs_unshare(const struct command *command);
int memory_verbs_alloc_pd(const struct command *command);
int memory_verbs_dealloc_pd(const struct command *command);
int memory_verbs_register_mr(const struct command *command);
int memory_verbs_reregister_mr(const struct command *command);
int memory_verbs_attach_mr(const struct command *command);
int memory_verbs_deregister_mr(const struct command *command);
int memory_verbs_alloc_mw(const struct command *command);
int memory_verbs_dealloc_mw(const struct command *command);
int memory_verbs_add_bounce(const struct command *command);
int memory_verbs_enable_kernel_copies(const struct command *command);
