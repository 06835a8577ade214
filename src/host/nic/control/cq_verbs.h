/*
 * The control verbs for completion queues and completion channels. Each verb returns 0 or a
 * negative errno, and runs on the session thread of the context's client.
 */
#pragma once

#include "host/nic/control/command.h"

int channel_create(const struct command *command);
int channel_destroy(const struct command *command);
int cq_create(const struct command *command);
int cq_grow(const struct command *command);
int cq_moderate(const struct command *command);
int cq_destroy(const struct command *command);
