/*
 * Answers REQUEST_LIST_RULES: the rules of the configuration file, which of them have matched a
 * client, and the accounts' virtual functions. The session's thread calls this, and it takes the
 * registry's lock.
 */
#pragma once

#include "host/nic/control/command.h"
#include "host/policy/registry.h"

/* Adds the document to the reply. Returns 0, or a negative errno; -EPERM for an ordinary user. */
int rule_report_send(struct registry *registry, const struct caller *caller,
                     const struct command *command);
