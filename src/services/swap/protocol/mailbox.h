/*
 * Sends and receives control messages on an RC QP, for the server and for the client. A mailbox has
 * one buffer per direction, and a CQ for receives. One thread at a time may use it.
 */
#pragma once

#include <rdma/rdma_cma.h>

#include "services/adapter/memory.h"
#include "services/swap/protocol/protocol.h"

/* The wr_id of every SEND. */
#define MAILBOX_SEND_ID UINT64_MAX

struct mailbox {
    struct registered memory;
    struct ibv_comp_channel *channel; /* Readable when a message may have arrived. */
    struct ibv_cq *cq;
};

/* `mailbox` must be zeroed. Returns 0 or a negative errno; call mailbox_close() either way. */
int mailbox_open(struct mailbox *mailbox, struct ibv_pd *pd, struct reason *reason);
void mailbox_close(struct mailbox *mailbox);

/*
 * Post the receive for one message, and send one message. Each returns whether the post succeeded.
 */
bool mailbox_post_receive(struct mailbox *mailbox, struct ibv_qp *qp);
bool mailbox_send(struct mailbox *mailbox, struct ibv_qp *qp, const struct swap_message *message);

/* Returns 0, -EAGAIN if no message has arrived, or -EIO if the QP failed or the size is wrong. */
int mailbox_receive(struct mailbox *mailbox, struct swap_message *message);
