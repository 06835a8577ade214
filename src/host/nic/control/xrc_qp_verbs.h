/*
 * Creates, opens and releases XRC receive QPs, which verbs/xrc.h describes. qp_verbs.h modifies and
 * queries them. Each verb returns 0 or a negative errno, and runs on the session thread of the
 * context's client.
 */
#pragma once

#include "host/nic/control/command.h"
#include "host/nic/verbs/qp.h"

int xrc_qp_verbs_create(const struct command *command);
int xrc_qp_verbs_open(const struct command *command);

/* Drops the command's handle of `qp`, and destroys the QP if no other handle remains. */
void xrc_qp_verbs_release(const struct command *command, struct qp *qp);
