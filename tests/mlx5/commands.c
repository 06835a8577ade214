/* The uverbs commands, in the form in which libibverbs writes them, except those of qp_commands.c.
 */
#include <err.h>
#include <rdma/mlx5-abi.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "card.h"

#define MAX_CQES 4194303
#define MAX_RECEIVE_WQE_BYTES 512
#define SMALLEST_SRQ_WQE_BYTES 32
#define DOORBELL_BYTES (256 * 4096)

static int get_context(struct card_context *context, const struct ib_uverbs_get_context *command,
                       struct ib_uverbs_get_context_resp *response, struct descriptors *passed)
{
    const struct mlx5_ib_alloc_ucontext_req_v2 *asked = (const void *)command->driver_data;

    if (context->doorbells || (asked->flags & MLX5_IB_ALLOC_UCTX_DEVX))
        return -EINVAL;

    int fd = memfd_create("doorbells", MFD_CLOEXEC);
    if (ftruncate(fd, (off_t)DOORBELL_BYTES) ||
        (context->doorbells = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) ==
            MAP_FAILED)
        err(EXIT_FAILURE, "cannot make the doorbell pages");
    *passed = (struct descriptors){{event_pipe_open(&context->async_events), fd}, 2};
    response->num_comp_vectors = 1;
    *(struct mlx5_ib_alloc_ucontext_resp *)response->driver_data =
        (struct mlx5_ib_alloc_ucontext_resp){
            .qp_tab_size = 2 * CARD_OBJECTS,
            .bf_reg_size = CARD_REGISTER_BYTES,
            .tot_bfregs = asked->total_num_bfregs,
            .cache_line_size = CACHE_LINE,
            .max_sq_desc_sz = CARD_MAX_WQE_BYTES,
            .max_rq_desc_sz = MAX_RECEIVE_WQE_BYTES,
            .max_send_wqebb = CARD_MAX_DEPTH,
            .max_recv_wr = CARD_MAX_DEPTH,
            .max_srq_recv_wr = CARD_MAX_DEPTH,
            .num_ports = 1,
            .response_length = sizeof(struct mlx5_ib_alloc_ucontext_resp),
            .cqe_version = 1,
        };
    return 0;
}

static int query_device(struct ib_uverbs_query_device_resp *response)
{
    *response = (struct ib_uverbs_query_device_resp){
        .node_guid = htobe64(CARD_GUID),
        .max_mr_size = UINT64_MAX,
        .page_size_cap = ~UINT64_C(4095),
        .vendor_id = card_settings.vendor_id,
        .vendor_part_id = 4123,
        .max_qp = CARD_OBJECTS,
        .max_qp_wr = CARD_MAX_DEPTH,
        .device_cap_flags = IBV_DEVICE_RC_RNR_NAK_GEN,
        .max_sge = CARD_MAX_SGES,
        .max_sge_rd = CARD_MAX_SGES,
        .max_cq = CARD_OBJECTS,
        .max_cqe = MAX_CQES,
        .max_mr = CARD_OBJECTS,
        .max_pd = CARD_OBJECTS,
        .max_qp_rd_atom = 16,
        .max_qp_init_rd_atom = 16,
        .atomic_cap = IBV_ATOMIC_HCA,
        .max_ah = INT32_MAX,
        .max_srq = CARD_OBJECTS,
        .max_srq_wr = CARD_MAX_DEPTH - 1,
        .max_srq_sge = CARD_MAX_SGES,
        .max_pkeys = 1,
        .phys_port_cnt = 1,
    };
    return 0;
}

static int query_port(const struct ib_uverbs_query_port *command,
                      struct ib_uverbs_query_port_resp *response)
{
    *response = (struct ib_uverbs_query_port_resp){
        .max_msg_sz = CARD_MAX_MESSAGE_BYTES,
        .gid_tbl_len = 1,
        .pkey_tbl_len = 1,
        .lid = CARD_LID,
        .sm_lid = CARD_LID,
        .state = IBV_PORT_ACTIVE,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = IBV_MTU_4096,
        .active_width = 2,  /* 4X */
        .active_speed = 32, /* EDR */
        .phys_state = 5,    /* LinkUp */
        .link_layer = IBV_LINK_LAYER_INFINIBAND,
    };
    return command->port_num == 1 ? 0 : -EINVAL;
}

static int alloc_pd(struct card_context *context, struct ib_uverbs_alloc_pd_resp *response)
{
    const struct object *pd = object_create(context, OBJECT_PD, sizeof(*pd), NULL);

    if (!pd)
        return -ENOMEM;
    response->pd_handle = ((struct mlx5_ib_alloc_pd_resp *)response->driver_data)->pdn = pd->handle;
    return 0;
}

static int register_mr(struct card_context *context, const struct ib_uverbs_reg_mr *command,
                       struct ib_uverbs_reg_mr_resp *response)
{
    struct object *pd = object_find(context, OBJECT_PD, command->pd_handle);
    uint32_t access = command->access_flags;
    uint8_t byte;

    if (access & IBV_ACCESS_ON_DEMAND)
        return -EOPNOTSUPP;
    if (!pd || !command->length ||
        ((access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) &&
         !(access & IBV_ACCESS_LOCAL_WRITE)))
        return -EINVAL;
    if (!memory_read(context->pid, command->start, &byte, 1) ||
        !memory_read(context->pid, command->start + command->length - 1, &byte, 1))
        return -EFAULT;

    struct card_mr *mr = object_create(context, OBJECT_MR, sizeof(*mr), pd);
    if (!mr)
        return -ENOMEM;
    mr->address = command->start;
    mr->iova = command->hca_va;
    mr->size = command->length;
    mr->access = access;
    response->mr_handle = response->lkey = response->rkey = mr->base.handle;
    return 0;
}

static int create_channel(struct card_context *context, struct descriptors *passed)
{
    struct event_pipe *channel = calloc(1, sizeof(*channel));

    if (!channel)
        return -ENOMEM;
    *passed = (struct descriptors){{event_pipe_open(channel)}, 1};
    list_append(&context->channels, &channel->link);
    return 0;
}

static int create_cq(struct card_context *context, const struct ib_uverbs_create_cq *command,
                     uint64_t channel_inode, struct ib_uverbs_create_cq_resp *response)
{
    const struct mlx5_ib_create_cq *memory = (const void *)command->driver_data;
    struct event_pipe *channel = NULL;

    list_for_each (each, &context->channels, struct event_pipe, link) {
        if (each->inode == channel_inode)
            channel = each;
    }
    if (command->cqe > MAX_CQES || command->comp_vector ||
        memory->cqe_size != sizeof(struct mlx5_cqe64) || (command->comp_channel >= 0 && !channel))
        return -EINVAL;

    struct card_cq *cq = object_create(context, OBJECT_CQ, sizeof(*cq), NULL);
    if (!cq)
        return -ENOMEM;
    cq->base.user_handle = command->user_handle;
    cq->buffer = memory->buf_addr;
    cq->doorbell_record = memory->db_addr;
    cq->size = command->cqe + 1;
    cq->channel = channel;
    /* The provider has zeroed the record, and the first arming would look just the same. */
    memory_write(context->pid, cq->doorbell_record + sizeof(uint32_t), &(uint32_t){UINT32_MAX},
                 sizeof(uint32_t));
    response->cq_handle = ((struct mlx5_ib_create_cq_resp *)response->driver_data)->cqn =
        cq->base.handle;
    response->cqe = command->cqe;
    return 0;
}

/* A last CQE in the old ring tells the provider how much to copy into the new ring. */
static int resize_cq(struct card_context *context, const struct ib_uverbs_resize_cq *command,
                     struct ib_uverbs_resize_cq_resp *response)
{
    struct card_cq *cq = object_find(context, OBJECT_CQ, command->cq_handle);
    __be32 consumed;

    if (!cq || command->cqe > MAX_CQES ||
        !memory_read(context->pid, cq->doorbell_record, &consumed, sizeof(consumed)) ||
        ((cq->produced - be32toh(consumed)) & 0xffffff) > command->cqe)
        return -EINVAL;
    cq_push(cq, (struct mlx5_cqe64){.op_own = MLX5_CQE_RESIZE_CQ << 4}, false);
    cq->buffer = ((const struct mlx5_ib_resize_cq *)command->driver_data)->buf_addr;
    cq->size = command->cqe + 1;
    response->cqe = command->cqe;
    return 0;
}

static int create_srq(struct card_context *context, const struct ib_uverbs_create_srq *command,
                      struct ib_uverbs_create_srq_resp *response)
{
    const struct mlx5_ib_create_srq *memory = (const void *)command->driver_data;
    struct object *pd = object_find(context, OBJECT_PD, command->pd_handle);
    struct card_srq *srq = pd ? object_create(context, OBJECT_SRQ, sizeof(*srq), pd) : NULL;
    uint64_t stride =
        sizeof(struct mlx5_wqe_srq_next_seg) + command->max_sge * sizeof(struct mlx5_wqe_data_seg);

    if (!srq)
        return -EINVAL;
    srq->base.user_handle = command->user_handle;
    srq->ring = (struct receive_ring){
        .buffer = memory->buf_addr,
        .doorbell_record = memory->db_addr,
        .size = command->max_wr + 1,
        .stride = round_up_power_of_two(max_u64(stride, SMALLEST_SRQ_WQE_BYTES))};
    response->srq_handle = response->srqn =
        ((struct mlx5_ib_create_srq_resp *)response->driver_data)->srqn = srq->base.handle;
    response->max_wr = command->max_wr;
    response->max_sge = command->max_sge;
    return 0;
}

static int modify_srq(struct card_context *context, const struct ib_uverbs_modify_srq *command)
{
    struct card_srq *srq = object_find(context, OBJECT_SRQ, command->srq_handle);

    if (!srq || (command->attr_mask & IBV_SRQ_MAX_WR) || command->srq_limit >= srq->ring.size)
        return -EINVAL;
    srq->limit = command->srq_limit;
    return 0;
}

static int query_srq(struct card_context *context, const struct ib_uverbs_query_srq *command,
                     struct ib_uverbs_query_srq_resp *response)
{
    const struct card_srq *srq = object_find(context, OBJECT_SRQ, command->srq_handle);

    if (srq)
        *response = (struct ib_uverbs_query_srq_resp){
            .max_wr = srq->ring.size - 1,
            .max_sge = srq->ring.stride / sizeof(struct mlx5_wqe_data_seg) - 1,
            .srq_limit = srq->limit};
    return srq ? 0 : -EINVAL;
}

static int query_qp(struct card_context *context, const struct ib_uverbs_query_qp *command,
                    struct ib_uverbs_query_qp_resp *response)
{
    const struct card_qp *qp = object_find(context, OBJECT_QP, command->qp_handle);

    if (!qp)
        return -EINVAL;
    *response = qp->attributes;
    response->cur_qp_state = response->qp_state;
    return 0;
}

/* The response has the number of events that the program has read: a CQ's completion events, and
 * then any asynchronous events. */
static int destroy(struct card_context *context, enum object_kind kind, uint32_t handle,
                   uint32_t *response)
{
    struct object *object = object_find(context, kind, handle);

    if (!object || object->users)
        return object ? -EBUSY : -EINVAL;
    if (kind == OBJECT_CQ) {
        const struct card_cq *cq = (const struct card_cq *)object;

        *response++ =
            cq->events ? cq->events - event_pipe_withdraw(cq->channel, object->user_handle,
                                                          sizeof(struct ib_uverbs_comp_event_desc))
                       : 0;
    }
    if (object->async_events)
        *response =
            object->async_events - event_pipe_withdraw(&context->async_events, object->user_handle,
                                                       sizeof(struct ib_uverbs_async_event_desc));
    object_destroy(object);
    return 0;
}

int command_execute(struct card_context *context, const struct card_request *request,
                    void *response, struct descriptors *passed)
{
    const struct ib_uverbs_cmd_hdr *header = (const void *)request->command;
    const void *command = header + 1;

    switch (header->command) {
    case IB_USER_VERBS_CMD_GET_CONTEXT:
        return get_context(context, command, response, passed);
    case IB_USER_VERBS_CMD_QUERY_DEVICE:
        return query_device(response);
    case IB_USER_VERBS_CMD_QUERY_PORT:
        return query_port(command, response);
    case IB_USER_VERBS_CMD_ALLOC_PD:
        return alloc_pd(context, response);
    case IB_USER_VERBS_CMD_REG_MR:
        return register_mr(context, command, response);
    case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL:
        return create_channel(context, passed);
    case IB_USER_VERBS_CMD_CREATE_CQ:
        return create_cq(context, command, request->channel_inode, response);
    case IB_USER_VERBS_CMD_RESIZE_CQ:
        return resize_cq(context, command, response);
    case IB_USER_VERBS_CMD_CREATE_SRQ:
        return create_srq(context, command, response);
    case IB_USER_VERBS_CMD_MODIFY_SRQ:
        return modify_srq(context, command);
    case IB_USER_VERBS_CMD_QUERY_SRQ:
        return query_srq(context, command, response);
    case IB_USER_VERBS_CMD_CREATE_QP:
        return qp_create(context, command, response);
    case IB_USER_VERBS_CMD_MODIFY_QP:
        return qp_modify(context, command);
    case IB_USER_VERBS_CMD_QUERY_QP:
        return query_qp(context, command, response);
    case IB_USER_VERBS_CMD_DEALLOC_PD:
        return destroy(context, OBJECT_PD,
                       ((const struct ib_uverbs_dealloc_pd *)command)->pd_handle, response);
    case IB_USER_VERBS_CMD_DEREG_MR:
        return destroy(context, OBJECT_MR, ((const struct ib_uverbs_dereg_mr *)command)->mr_handle,
                       response);
    case IB_USER_VERBS_CMD_DESTROY_CQ:
        return destroy(context, OBJECT_CQ,
                       ((const struct ib_uverbs_destroy_cq *)command)->cq_handle, response);
    case IB_USER_VERBS_CMD_DESTROY_SRQ:
        return destroy(context, OBJECT_SRQ,
                       ((const struct ib_uverbs_destroy_srq *)command)->srq_handle, response);
    case IB_USER_VERBS_CMD_DESTROY_QP:
        return destroy(context, OBJECT_QP,
                       ((const struct ib_uverbs_destroy_qp *)command)->qp_handle, response);
    default:
        return -EOPNOTSUPP;
    }
}
