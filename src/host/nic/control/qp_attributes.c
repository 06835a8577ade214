#include "host/nic/control/qp_attributes.h"

#include <errno.h>

#include "abi/transport.h"
#include "roce/sender.h"

#define PORT_ATTRIBUTES (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY)
#define RETRY_ATTRIBUTES \
    (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)
#define RESPONDER_ATTRIBUTES (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define PEER_ATTRIBUTES (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define RUNNING_ATTRIBUTES                                                         \
    (IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY | IBV_QP_MIN_RNR_TIMER | \
     IBV_QP_PATH_MIG_STATE | IBV_QP_RATE_LIMIT)

/*
 * The transitions of the InfiniBand specification, with the attributes of all transports together.
 * Any state may also go to RESET, and any but RESET to ERR.
 */
static const struct transition {
    enum ibv_qp_state from, to;
    uint32_t required, optional;
} transitions[] = {
    {IBV_QPS_RESET, IBV_QPS_INIT, PORT_ATTRIBUTES, 0},
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, PORT_ATTRIBUTES},
    {IBV_QPS_INIT, IBV_QPS_RTR, PEER_ATTRIBUTES | RESPONDER_ATTRIBUTES,
     PORT_ATTRIBUTES & ~IBV_QP_PORT},
    {IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN | RETRY_ATTRIBUTES, RUNNING_ATTRIBUTES},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, RUNNING_ATTRIBUTES},
    {IBV_QPS_RTS, IBV_QPS_SQD, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY},
    {IBV_QPS_SQD, IBV_QPS_SQD, 0,
     PORT_ATTRIBUTES | IBV_QP_AV | RETRY_ATTRIBUTES | RESPONDER_ATTRIBUTES | IBV_QP_PATH_MIG_STATE},
    {IBV_QPS_SQD, IBV_QPS_RTS, 0, RUNNING_ATTRIBUTES},
};

uint32_t qp_attributes_ignored(enum ibv_qp_type type)
{
    return type == IBV_QPT_XRC_SEND   ? RESPONDER_ATTRIBUTES
           : type == IBV_QPT_XRC_RECV ? RETRY_ATTRIBUTES & ~IBV_QP_TIMEOUT
                                      : 0;
}

/* Returns the attributes that do not apply to a transport. */
static uint32_t unsupported_attributes(enum ibv_qp_type type)
{
    uint32_t reliable = RETRY_ATTRIBUTES | RESPONDER_ATTRIBUTES;

    if (type == IBV_QPT_UD)
        return reliable | PEER_ATTRIBUTES | IBV_QP_ACCESS_FLAGS | IBV_QP_PATH_MIG_STATE;
    return IBV_QP_QKEY | (type == IBV_QPT_UC ? reliable : qp_attributes_ignored(type));
}

static bool is_legal(enum ibv_qp_type type, enum ibv_qp_state from, enum ibv_qp_state to,
                     uint32_t mask)
{
    uint32_t unsupported = unsupported_attributes(type);

    mask &= ~IBV_QP_STATE;
    if (to == IBV_QPS_RESET || to == IBV_QPS_ERR)
        return mask == 0 && !(from == IBV_QPS_RESET && to == IBV_QPS_ERR);
    for (const struct transition *t = transitions; t < transitions + ARRAY_SIZE(transitions); t++) {
        if (t->from == from && t->to == to)
            return !(mask & unsupported) && (mask & ~t->optional) == (t->required & ~unsupported);
    }
    return false;
}

static bool are_in_range(const struct ibv_qp_attr *args, uint32_t mask,
                         const struct device_description *device)
{
    const struct ibv_ah_attr *path = &args->ah_attr;
    const struct {
        uint32_t bit, value, low, high;
    } ranges[] = {
        {IBV_QP_PKEY_INDEX, args->pkey_index, 0, 0},
        {IBV_QP_PORT, args->port_num, 1, 1},
        {IBV_QP_AV, path->port_num, 1, 1},
        {IBV_QP_AV, path->is_global ? path->grh.sgid_index : 0, 0, device->gid_count - 1},
        {IBV_QP_PATH_MTU, args->path_mtu, IBV_MTU_256, device_mtu_code(&device->traits)},
        {IBV_QP_DEST_QPN, args->dest_qp_num, 0, QPN_MASK},
        {IBV_QP_TIMEOUT, args->timeout, 0, 31},
        {IBV_QP_MIN_RNR_TIMER, args->min_rnr_timer, 0, 31},
        {IBV_QP_RETRY_CNT, args->retry_cnt, 0, 7},
        {IBV_QP_RNR_RETRY, args->rnr_retry, 0, RNR_RETRY_FOREVER},
        {IBV_QP_MAX_QP_RD_ATOMIC, args->max_rd_atomic, 0, LIMIT_READS},
        {IBV_QP_MAX_DEST_RD_ATOMIC, args->max_dest_rd_atomic, 0, LIMIT_READS},
        {IBV_QP_PATH_MIG_STATE, args->path_mig_state, IBV_MIG_MIGRATED, IBV_MIG_MIGRATED},
    };

    for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
        if ((mask & ranges[i].bit) &&
            (ranges[i].value < ranges[i].low || ranges[i].value > ranges[i].high))
            return false;
    }
    return true;
}

int qp_attributes_check(enum ibv_qp_type type, enum ibv_qp_state state,
                        const struct modify_qp_request *args,
                        const struct device_description *device)
{
    const struct ibv_qp_attr *attributes = &args->attributes;
    enum ibv_qp_state to = args->mask & IBV_QP_STATE ? attributes->qp_state : state;

    if (args->mask & IBV_QP_ALT_PATH)
        return -EOPNOTSUPP;
    if ((args->mask & IBV_QP_CUR_STATE) && attributes->cur_qp_state != state)
        return -EINVAL;
    if (!is_legal(type, state, to, args->mask) || !are_in_range(attributes, args->mask, device))
        return -EINVAL;
    return 0;
}

void qp_attributes_merge(struct ibv_qp_attr *current, const struct ibv_qp_attr *args, uint32_t mask)
{
#define FIELD(bit, name)                                            \
    {                                                               \
        bit, offsetof(struct ibv_qp_attr, name), sizeof(args->name) \
    }
    static const struct {
        uint32_t bit, offset, size;
    } fields[] = {
        FIELD(IBV_QP_ACCESS_FLAGS, qp_access_flags),
        FIELD(IBV_QP_PKEY_INDEX, pkey_index),
        FIELD(IBV_QP_PORT, port_num),
        FIELD(IBV_QP_AV, ah_attr),
        FIELD(IBV_QP_PATH_MTU, path_mtu),
        FIELD(IBV_QP_TIMEOUT, timeout),
        FIELD(IBV_QP_RETRY_CNT, retry_cnt),
        FIELD(IBV_QP_RNR_RETRY, rnr_retry),
        FIELD(IBV_QP_RQ_PSN, rq_psn),
        FIELD(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic),
        FIELD(IBV_QP_MIN_RNR_TIMER, min_rnr_timer),
        FIELD(IBV_QP_SQ_PSN, sq_psn),
        FIELD(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
        FIELD(IBV_QP_DEST_QPN, dest_qp_num),
        FIELD(IBV_QP_QKEY, qkey),
        FIELD(IBV_QP_EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify),
        FIELD(IBV_QP_RATE_LIMIT, rate_limit),
    };
#undef FIELD

    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        if (mask & fields[i].bit)
            memcpy((char *)current + fields[i].offset, (const char *)args + fields[i].offset,
                   fields[i].size);
    }
    /* Programs pass random 32-bit PSNs, and every device keeps the low 24 bits. */
    current->rq_psn &= PSN_MASK;
    current->sq_psn &= PSN_MASK;
}
