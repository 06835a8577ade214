/*
 * Opens and closes contexts, and dispatches every other control verb. The session thread of the
 * context's client calls these functions.
 */
#pragma once

#include "host/nic/control/command.h"

/* Answers REQUEST_OPEN, and sets `command->context`. Returns 0 or a negative errno. */
int context_verbs_open(struct port_tenant *tenant, const struct vport *vport,
                       struct command *command);

/* Answers any request that needs an open context. Returns 0 or a negative errno. */
int context_verbs_execute(const struct command *command);

/* Destroys the context and every object that the tenant left in it. Takes NULL. */
void context_verbs_close(struct context *context);
