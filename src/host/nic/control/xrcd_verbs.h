/*
 * The control verbs for XRC domains. Each verb returns 0 or a negative errno, and runs on the
 * session thread of the context's client.
 */
#pragma once

#include "host/nic/control/command.h"

int xrcd_verbs_open(const struct command *command);
int xrcd_verbs_close(const struct command *command);
