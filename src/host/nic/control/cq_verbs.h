/*
 * The control verbs for completion queues and completion channels. Each verb returns 0 or a
 * negative errno, and runs on the session thread of the context's client.
 */
#pragma once

#include "host/nic/control/command.h"

int cq_verbs_create_channel(const struct command *command);
int cq_verbs_lend_channel(const struct command *command);
int cq_verbs_destroy_channel(const struct command *command);
int cq_verbs_create(const struct command *command);
int cq_verbs_grow(const struct command *command);
int cq_verbs_moderate(const struct command *command);
int cq_verbs_destroy(const struct command *command);
