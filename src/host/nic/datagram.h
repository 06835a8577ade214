/*
 * Sending on UD. A datagram is gathered whole behind its header, and then offered to each receiver,
 * so no receiver is ever left with part of one.
 */
#pragma once

#include "host/nic/qp.h"

/* Answers REQUEST_FIND_PATH. Address handles are the library's own. */
int datagram_find_path(const struct command *command);

/* Checks the requester's current request, whose route has been loaded, and writes its header. */
enum ibv_wc_status datagram_prepare(struct qp *qp);

/* As loopback_transfer(). */
enum verdict datagram_send(struct qp *qp, uint32_t *size);
