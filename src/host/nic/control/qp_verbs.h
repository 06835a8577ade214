/*
 * The control verbs for queue pairs. Each verb returns 0 or a negative errno, and runs on the
 * session thread of the context's client.
 */
#pragma once

#include "host/nic/control/command.h"

int qp_create(const struct command *command);
int qp_modify(const struct command *command);
int qp_query(const struct command *command);
int qp_destroy(const struct command *command);
