/*
 * Attaches JSON to a reply in a memfd, because the text may be too long for a message. The
 * session's thread calls this.
 */
#pragma once

#include <jansson.h>

#include "host/nic/control/command.h"

/* Adds the memfd to the reply, and releases `value`. Returns 0 or a negative errno. */
int json_reply_attach(const struct command *command, json_t *value);
