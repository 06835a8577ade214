#include "bench/programs/loopback_tenant.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

void *require(void *made, const char *what)
{
    if (!made)
        err(EXIT_FAILURE, "%s", what);
    return made;
}

struct loopback_tenant loopback_tenant_open(unsigned number, int cq_depth)
{
    char name[32];

    snprintf(name, sizeof(name), "tenant-%u", number);
    setenv("FAIRVERBS_TENANT", name, 1);
    unsetenv("FAIRVERBS_RUN_ID");

    struct ibv_device **devices = require(ibv_get_device_list(NULL), "ibv_get_device_list");
    struct ibv_context *context = require(ibv_open_device(devices[0]), "ibv_open_device");
    ibv_free_device_list(devices);
    return (struct loopback_tenant){
        require(ibv_alloc_pd(context), "ibv_alloc_pd"),
        require(ibv_create_cq(context, cq_depth, NULL, NULL, 0), "ibv_create_cq")};
}

void loopback_tenant_close(const struct loopback_tenant *tenant)
{
    struct ibv_context *context = tenant->pd->context;

    if (ibv_destroy_cq(tenant->cq) || ibv_dealloc_pd(tenant->pd) || ibv_close_device(context))
        errx(EXIT_FAILURE, "the device cannot be closed");
}

static void connect_to_itself(struct ibv_qp *qp)
{
    static const int masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MAX_QP_RD_ATOMIC,
    };
    struct ibv_qp_attr attributes = {
        .port_num = 1,
        .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
        .path_mtu = IBV_MTU_4096,
        .dest_qp_num = qp->qp_num,
        .ah_attr = {.is_global = 1, .port_num = 1, .grh.hop_limit = 1},
    };

    if (ibv_query_gid(qp->context, 1, 0, &attributes.ah_attr.grh.dgid))
        errx(EXIT_FAILURE, "ibv_query_gid failed");
    for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
        attributes.qp_state = state;
        if (ibv_modify_qp(qp, &attributes, IBV_QP_STATE | masks[state]))
            errx(EXIT_FAILURE, "ibv_modify_qp failed");
    }
}

struct ibv_qp *loopback_tenant_connect(const struct loopback_tenant *tenant, uint32_t depth)
{
    struct ibv_qp_init_attr attributes = {.send_cq = tenant->cq,
                                          .recv_cq = tenant->cq,
                                          .cap = {.max_send_wr = depth, .max_send_sge = 1},
                                          .qp_type = IBV_QPT_RC};
    struct ibv_qp *qp = require(ibv_create_qp(tenant->pd, &attributes), "ibv_create_qp");

    connect_to_itself(qp);
    return qp;
}
