/*
 * The control verbs for shared receive queues. Each verb returns 0 or a negative errno, and runs on
 * the session thread of the context's client.
 */
#pragma once

#include "host/nic/control/command.h"

int srq_verbs_create(const struct command *command);
int srq_verbs_modify(const struct command *command);
int srq_verbs_query(const struct command *command);
int srq_verbs_destroy(const struct command *command);
