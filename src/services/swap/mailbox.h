/* Either end's control messages: a buffer each way, and a queue for what arrives. */
#pragma once

#include <rdma/rdma_cma.h>

#include "services/adapter/memory.h"
#include "services/swap/protocol.h"

/* The work request id of a message that is sent. */
#define MAILBOX_SEND_ID UINT64_MAX

struct mailbox {
    struct registered memory;
    struct ibv_comp_channel *channel; /* Its descriptor is readable when there may be mail. */
    struct ibv_cq *cq;
};

/* On zeroed memory. Returns 0 or a negative errno; call mailbox_close() either way. */
int mailbox_open(struct mailbox *mailbox, struct ibv_pd *pd, struct reason *reason);
void mailbox_close(struct mailbox *mailbox);

/* Makes room for one message, and sends one. Each returns whether the device took it. */
bool mailbox_expect(struct mailbox *mailbox, struct ibv_qp *qp);
bool mailbox_send(struct mailbox *mailbox, struct ibv_qp *qp, const struct swap_message *message);

/* Returns 0, -EAGAIN if none has come, or -EIO if the connection or the message is broken. */
int mailbox_take(struct mailbox *mailbox, struct swap_message *message);
