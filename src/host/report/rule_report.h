/*
 * Answers REQUEST_LIST_RULES: which rules of the configuration file have matched a client. The
 * session's thread calls this, and it takes the registry's lock.
 */
#pragma once

#include "host/nic/control/command.h"
#include "host/policy/registry.h"

/* Adds the document to the reply. Returns 0, or a negative errno; -EPERM for an ordinary user. */
int rule_report_send(struct registry *registry, const struct caller *caller,
                     const struct command *command);
