/*
 * bench-crowd TENANTS SECONDS, under `fairverbs run`
 * Keeps so many tenants busy. Each has deep queues and seldom wakes, so that they contend for the
 * device and not for a core. They differ in their number of QPs.
 */
#include <err.h>
#include <infiniband/verbs.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEPTH 1024
#define REFILL_US 200000
#define MOST_QPS 3
#define MESSAGE_BYTES 131072UL

struct tenant {
    struct ibv_cq *cq;
    struct ibv_mr *mr;
    struct ibv_qp *qps[MOST_QPS];
};

static void *need(void *made, const char *what)
{
    if (!made)
        err(EXIT_FAILURE, "%s", what);
    return made;
}

static void post(const struct tenant *tenant, uint64_t index)
{
    uintptr_t start = (uintptr_t)tenant->mr->addr;
    struct ibv_send_wr *refused;
    struct ibv_send_wr request = {
        .wr_id = index,
        .sg_list = &(struct ibv_sge){start, MESSAGE_BYTES, tenant->mr->lkey},
        .num_sge = 1,
        .opcode = IBV_WR_RDMA_WRITE,
        .send_flags = IBV_SEND_SIGNALED,
        .wr.rdma = {start + MESSAGE_BYTES, tenant->mr->rkey},
    };

    if (ibv_post_send(tenant->qps[index], &request, &refused))
        errx(EXIT_FAILURE, "ibv_post_send failed");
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

static struct tenant open_tenant(unsigned number)
{
    struct tenant tenant;
    char name[32];

    snprintf(name, sizeof(name), "tenant-%u", number);
    setenv("FAIRVERBS_TENANT", name, 1);
    unsetenv("FAIRVERBS_RUN_ID");

    void *memory = need(valloc(2 * MESSAGE_BYTES), "valloc");
    struct ibv_device **devices = need(ibv_get_device_list(NULL), "ibv_get_device_list");
    struct ibv_context *context = need(ibv_open_device(devices[0]), "ibv_open_device");
    struct ibv_pd *pd = need(ibv_alloc_pd(context), "ibv_alloc_pd");
    tenant.cq = need(ibv_create_cq(context, MOST_QPS * DEPTH, NULL, NULL, 0), "ibv_create_cq");
    tenant.mr = need(
        ibv_reg_mr(pd, memory, 2 * MESSAGE_BYTES, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE),
        "ibv_reg_mr");
    for (unsigned i = 0; i <= number % MOST_QPS; i++) {
        struct ibv_qp_init_attr shape = {.send_cq = tenant.cq,
                                         .recv_cq = tenant.cq,
                                         .cap = {.max_send_wr = DEPTH, .max_send_sge = 1},
                                         .qp_type = IBV_QPT_RC};

        tenant.qps[i] = need(ibv_create_qp(pd, &shape), "ibv_create_qp");
        connect_to_itself(tenant.qps[i]);
    }
    return tenant;
}

static void refill(const struct tenant *tenant)
{
    struct ibv_wc completions[MOST_QPS * DEPTH];
    int count = ibv_poll_cq(tenant->cq, MOST_QPS * DEPTH, completions);

    for (int i = 0; i < count; i++) {
        if (completions[i].status)
            errx(EXIT_FAILURE, "%s", ibv_wc_status_str(completions[i].status));
        post(tenant, completions[i].wr_id);
    }
}

__attribute__((noreturn)) static void be_tenant(unsigned number)
{
    struct tenant tenant = open_tenant(number);

    for (unsigned posted = 0; posted < (1 + number % MOST_QPS) * DEPTH; posted++)
        post(&tenant, posted / DEPTH);
    for (;;) {
        usleep(REFILL_US);
        refill(&tenant);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(EXIT_FAILURE, "usage: bench-crowd TENANTS SECONDS");
    alarm(strtoul(argv[2], NULL, 10));
    for (unsigned i = 0; i < strtoul(argv[1], NULL, 10); i++) {
        pid_t child = fork();

        if (child < 0)
            err(EXIT_FAILURE, "fork");
        if (child == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
            be_tenant(i);
    }
    wait(NULL);
    return EXIT_FAILURE;
}
