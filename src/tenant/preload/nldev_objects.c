#include "tenant/preload/nldev_objects.h"

#include <rdma/rdma_netlink.h>
#include <stdlib.h>

#include "ipc/client.h"
#include "sysfs/devices.h"

/* libmnl's buffer may be a single page, so a message takes no further row beyond this size. */
#define FULL_MESSAGE_BYTES (3 * KIB)

#define KIND(name, NAME, NUMBER)                                             \
    {                                                                        \
        name, RDMA_NLDEV_CMD_RES_##NAME##_GET, RDMA_NLDEV_ATTR_RES_##NAME,   \
            RDMA_NLDEV_ATTR_RES_##NAME##_ENTRY, RDMA_NLDEV_ATTR_RES_##NUMBER \
    }

static const struct {
    const char *name;
    uint16_t command;
    uint16_t table, entry, number; /* The types of attributes. */
} kinds[INVENTORY_KIND_COUNT] = {
    [INVENTORY_PD] = KIND("pd", PD, PDN),     [INVENTORY_CQ] = KIND("cq", CQ, CQN),
    [INVENTORY_QP] = KIND("qp", QP, LQPN),    [INVENTORY_CM_ID] = KIND("cm_id", CM_ID, CM_IDN),
    [INVENTORY_MR] = KIND("mr", MR, MRN),     [INVENTORY_CONTEXT] = KIND("ctx", CTX, CTXN),
    [INVENTORY_SRQ] = KIND("srq", SRQ, SRQN),
};

void nldev_start_message(const struct nldev_query *query)
{
    answer_start_message(query->answer);
    answer_put_u32(query->answer, RDMA_NLDEV_ATTR_DEV_INDEX, DEVICE_FIRST_INDEX + query->device);
    answer_put_string(query->answer, RDMA_NLDEV_ATTR_DEV_NAME, query->description.name);
}

static int ask(const struct nldev_query *query, struct inventory_request asked, struct reply *reply)
{
    struct request request = {
        .type = REQUEST_LIST_OBJECTS, .handle = query->device, .inventory = asked};

    return client_call(query->daemon, &request, NULL, reply, NULL);
}

int nldev_count_objects(const struct nldev_query *query)
{
    struct netlink_answer *answer = query->answer;
    struct reply reply;
    int error = ask(query, (struct inventory_request){.kind = INVENTORY_SUMMARY}, &reply);

    if (error)
        return error;
    nldev_start_message(query);

    size_t table = answer_start_nest(answer, RDMA_NLDEV_ATTR_RES_SUMMARY);
    for (enum inventory_kind kind = 0; kind < INVENTORY_KIND_COUNT; kind++) {
        size_t entry = answer_start_nest(answer, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY);

        answer_put_string(answer, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, kinds[kind].name);
        answer_put_u64(answer, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR,
                       reply.inventory.counts[kind]);
        answer_end_nest(answer, entry);
    }
    answer_end_nest(answer, table);
    return 0;
}

static void put_qp(struct netlink_answer *answer, const struct inventory_row *row)
{
    if (row->type != IBV_QPT_UD) {
        answer_put_u32(answer, RDMA_NLDEV_ATTR_RES_RQPN, row->qp.remote_number);
        answer_put_u32(answer, RDMA_NLDEV_ATTR_RES_RQ_PSN, row->qp.receive_psn);
        answer_put_u8(answer, RDMA_NLDEV_ATTR_RES_PATH_MIG_STATE, IBV_MIG_MIGRATED);
    }
    answer_put_u32(answer, RDMA_NLDEV_ATTR_RES_SQ_PSN, row->qp.send_psn);
}

static void put_mr(struct netlink_answer *answer, const struct inventory_row *row)
{
    if (row->mr.key) {
        answer_put_u32(answer, RDMA_NLDEV_ATTR_RES_RKEY, row->mr.key);
        answer_put_u32(answer, RDMA_NLDEV_ATTR_RES_LKEY, row->mr.key);
    }
    answer_put_u64(answer, RDMA_NLDEV_ATTR_RES_IOVA, row->mr.iova);
    answer_put_u64(answer, RDMA_NLDEV_ATTR_RES_MRLEN, row->mr.size);
}

static void put_address(struct netlink_answer *answer, uint16_t type,
                        const struct sockaddr_in6 *address)
{
    struct sockaddr_storage storage = {0};

    memcpy(&storage, address, sizeof(*address));
    if (address->sin6_family != AF_UNSPEC)
        answer_put(answer, type, &storage, sizeof(storage));
}

static void put_cm_id(struct netlink_answer *answer, const struct inventory_row *row)
{
    if (row->cm_id.qp_number)
        answer_put_u32(answer, RDMA_NLDEV_ATTR_RES_LQPN, row->cm_id.qp_number);
    answer_put_u32(answer, RDMA_NLDEV_ATTR_RES_PS, row->cm_id.port_space);
    put_address(answer, RDMA_NLDEV_ATTR_RES_SRC_ADDR, &row->cm_id.source);
    put_address(answer, RDMA_NLDEV_ATTR_RES_DST_ADDR, &row->cm_id.destination);
}

static void put_row(struct netlink_answer *answer, enum inventory_kind kind,
                    const struct inventory_row *row)
{
    bool has_state = kind == INVENTORY_QP || kind == INVENTORY_CM_ID;
    size_t entry = answer_start_nest(answer, kinds[kind].entry);

    answer_put_u32(answer, kinds[kind].number, row->number);
    answer_put_u32(answer, RDMA_NLDEV_ATTR_RES_PID, row->pid);
    if (row->port)
        answer_put_u32(answer, RDMA_NLDEV_ATTR_PORT_INDEX, row->port);
    if (row->pd)
        answer_put_u32(answer, RDMA_NLDEV_ATTR_RES_PDN, row->pd);
    if (has_state || kind == INVENTORY_SRQ)
        answer_put_u8(answer, RDMA_NLDEV_ATTR_RES_TYPE, row->type);
    if (has_state)
        answer_put_u8(answer, RDMA_NLDEV_ATTR_RES_STATE, row->state);
    if (kind == INVENTORY_PD || kind == INVENTORY_CQ) {
        answer_put_u64(answer, RDMA_NLDEV_ATTR_RES_USECNT, row->users);
        answer_put_u32(answer, RDMA_NLDEV_ATTR_RES_CTXN, row->context);
    }
    if (kind == INVENTORY_CQ)
        answer_put_u32(answer, RDMA_NLDEV_ATTR_RES_CQE, row->cq_depth);
    else if (kind == INVENTORY_QP)
        put_qp(answer, row);
    else if (kind == INVENTORY_MR)
        put_mr(answer, row);
    else if (kind == INVENTORY_CM_ID)
        put_cm_id(answer, row);
    else if (kind == INVENTORY_SRQ) /* `rdma` skips an SRQ that has no table of QPs. */
        answer_put(answer, RDMA_NLDEV_ATTR_RES_QP, "", 0);
    answer_end_nest(answer, entry);
}

/* A request that names a port leaves out the QPs that have no port yet. */
static void put_rows(const struct nldev_query *query, enum inventory_kind kind,
                     const struct inventory_row *row, const struct inventory_row *end)
{
    struct netlink_answer *answer = query->answer;

    while (row < end) {
        nldev_start_message(query);

        size_t table = answer_start_nest(answer, kinds[kind].table);
        for (; row < end && answer->size - answer->message_start < FULL_MESSAGE_BYTES; row++) {
            if (kind != INVENTORY_QP || !query->port || row->port)
                put_row(answer, kind, row);
        }
        answer_end_nest(answer, table);
        if (answer->lacks_memory)
            return;
    }
}

static int list_kind(const struct nldev_query *query, enum inventory_kind kind,
                     struct inventory_row rows[INVENTORY_MAX_ROWS])
{
    struct reply reply = {.inventory.has_more = true};

    while (reply.inventory.has_more) {
        int error = ask(query, (struct inventory_request){reply.inventory.cursor, kind}, &reply);

        if (!error && reply.number > INVENTORY_MAX_ROWS)
            error = -EPROTO;
        if (!error && reply.number)
            error = message_receive(query->daemon, rows, reply.number * sizeof(*rows), NULL);
        if (error)
            return error;
        put_rows(query, kind, rows, rows + reply.number);
    }
    return 0;
}

/* Asked for one object by its number, `rdma` falls back to a dump and filters that. */
int nldev_list_objects(const struct nldev_query *query, uint32_t command)
{
    enum inventory_kind kind = 0;

    while (kind < INVENTORY_KIND_COUNT && kinds[kind].command != command)
        kind++;
    if (kind == INVENTORY_KIND_COUNT || !answer_is_dump(query->answer))
        return -EOPNOTSUPP;

    struct inventory_row *rows = calloc(INVENTORY_MAX_ROWS, sizeof(*rows));
    int error = rows ? list_kind(query, kind, rows) : -ENOMEM;
    free(rows);
    return error;
}
