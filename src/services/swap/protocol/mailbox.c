#include "services/swap/protocol/mailbox.h"

#include <errno.h>
#include <fcntl.h>

#include "services/adapter/adapter.h"

#define DEPTH 16

enum mailbox_slot {
    SLOT_RECEIVE,
    SLOT_SEND,
};

static struct swap_message *buffer_of(const struct mailbox *mailbox, enum mailbox_slot slot)
{
    return (struct swap_message *)mailbox->memory.bytes + slot;
}

static struct ibv_sge describe(const struct mailbox *mailbox, enum mailbox_slot slot)
{
    return (struct ibv_sge){(uintptr_t)buffer_of(mailbox, slot), sizeof(struct swap_message),
                            mailbox->memory.mr->lkey};
}

int mailbox_open(struct mailbox *mailbox, struct ibv_pd *pd, struct reason *reason)
{
    if (!(mailbox->channel = ibv_create_comp_channel(pd->context)) ||
        fcntl(mailbox->channel->fd, F_SETFL, O_NONBLOCK) ||
        !(mailbox->cq = ibv_create_cq(pd->context, DEPTH, NULL, mailbox->channel, 0)) ||
        (errno = ibv_req_notify_cq(mailbox->cq, 0)))
        return adapter_error("making a completion queue", reason);
    return registered_create(&mailbox->memory, pd, NULL, SWAP_PAGE_BYTES, 0, reason);
}

void mailbox_close(struct mailbox *mailbox)
{
    registered_destroy(&mailbox->memory, true);
    if (mailbox->cq)
        ibv_destroy_cq(mailbox->cq);
    if (mailbox->channel)
        ibv_destroy_comp_channel(mailbox->channel);
    *mailbox = (struct mailbox){0};
}

bool mailbox_post_receive(struct mailbox *mailbox, struct ibv_qp *qp)
{
    struct ibv_sge piece = describe(mailbox, SLOT_RECEIVE);
    struct ibv_recv_wr request = {.sg_list = &piece, .num_sge = 1}, *refused;

    return ibv_post_recv(qp, &request, &refused) == 0;
}

bool mailbox_send(struct mailbox *mailbox, struct ibv_qp *qp, const struct swap_message *message)
{
    struct ibv_sge piece = describe(mailbox, SLOT_SEND);
    struct ibv_send_wr *refused, request = {.wr_id = MAILBOX_SEND_ID,
                                            .sg_list = &piece,
                                            .num_sge = 1,
                                            .opcode = IBV_WR_SEND,
                                            .send_flags = IBV_SEND_SIGNALED};

    *buffer_of(mailbox, SLOT_SEND) = *message;
    return ibv_post_send(qp, &request, &refused) == 0;
}

int mailbox_receive(struct mailbox *mailbox, struct swap_message *message)
{
    struct ibv_wc completion;
    struct ibv_cq *cq;
    void *context;
    int count;

    if (ibv_get_cq_event(mailbox->channel, &cq, &context) == 0) {
        ibv_ack_cq_events(cq, 1);
        ibv_req_notify_cq(cq, 0);
    }
    while ((count = ibv_poll_cq(mailbox->cq, 1, &completion)) > 0 &&
           completion.status == IBV_WC_SUCCESS && completion.wr_id == MAILBOX_SEND_ID)
        continue;
    if (count <= 0)
        return count ? -EIO : -EAGAIN;
    if (completion.status != IBV_WC_SUCCESS || completion.byte_len != sizeof(*message))
        return -EIO;
    copy_once(message, buffer_of(mailbox, SLOT_RECEIVE), sizeof(*message));
    return 0;
}
