/*
 * The control verbs for queue pairs. Each verb returns 0 or a negative errno, and runs on the
 * session thread of the context's client.
 */
#pragma once

#include "host/nic/control/command.h"

int qp_verbs_create(const struct command *command);
int qp_verbs_modify(const struct command *command);
int qp_verbs_query(const struct command *command);
int qp_verbs_overrun_cq(const struct command *command);
int qp_verbs_destroy(const struct command *command);
