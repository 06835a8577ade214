/*
 * bench-many-tenants TENANTS SECONDS, under `fairverbs run`
 *
 * Keeps that many tenants busy, each in a process of its own. A tenant has deep queues and seldom
 * wakes, so the tenants compete for the device and not for a core. They have one to three QPs each.
 */
#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/programs/loopback_tenant.h"

#define DEPTH 1024
#define REFILL_US 200000
#define MAX_QPS 3
#define MESSAGE_BYTES 131072UL

struct busy_tenant {
    struct ibv_cq *cq;
    struct ibv_mr *mr;
    struct ibv_qp *qps[MAX_QPS];
};

static void post(const struct busy_tenant *tenant, uint64_t index)
{
    uintptr_t start = (uintptr_t)tenant->mr->addr;
    struct ibv_send_wr *bad_wr;
    struct ibv_send_wr request = {
        .wr_id = index,
        .sg_list = &(struct ibv_sge){start, MESSAGE_BYTES, tenant->mr->lkey},
        .num_sge = 1,
        .opcode = IBV_WR_RDMA_WRITE,
        .send_flags = IBV_SEND_SIGNALED,
        .wr.rdma = {start + MESSAGE_BYTES, tenant->mr->rkey},
    };

    if (ibv_post_send(tenant->qps[index], &request, &bad_wr))
        errx(EXIT_FAILURE, "ibv_post_send failed");
}

static struct busy_tenant open_tenant(unsigned number)
{
    void *memory = require(valloc(2 * MESSAGE_BYTES), "valloc");
    struct loopback_tenant base = loopback_tenant_open(number, MAX_QPS * DEPTH);
    struct busy_tenant tenant = {
        .cq = base.cq,
        .mr =
            require(ibv_reg_mr(base.pd, memory, 2 * MESSAGE_BYTES, LOOPBACK_ACCESS), "ibv_reg_mr"),
    };

    for (unsigned i = 0; i <= number % MAX_QPS; i++)
        tenant.qps[i] = loopback_tenant_connect(&base, DEPTH);
    return tenant;
}

static void refill(const struct busy_tenant *tenant)
{
    struct ibv_wc completions[MAX_QPS * DEPTH];
    int count = ibv_poll_cq(tenant->cq, MAX_QPS * DEPTH, completions);

    for (int i = 0; i < count; i++) {
        if (completions[i].status)
            errx(EXIT_FAILURE, "%s", ibv_wc_status_str(completions[i].status));
        post(tenant, completions[i].wr_id);
    }
}

__attribute__((noreturn)) static void run_tenant(unsigned number)
{
    struct busy_tenant tenant = open_tenant(number);

    for (unsigned posted = 0; posted < (1 + number % MAX_QPS) * DEPTH; posted++)
        post(&tenant, posted / DEPTH);
    for (;;) {
        usleep(REFILL_US);
        refill(&tenant);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(EXIT_FAILURE, "usage: bench-many-tenants TENANTS SECONDS");
    alarm(strtoul(argv[2], NULL, 10));
    for (unsigned i = 0; i < strtoul(argv[1], NULL, 10); i++) {
        pid_t child = fork();

        if (child < 0)
            err(EXIT_FAILURE, "fork");
        if (child == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
            run_tenant(i);
    }
    wait(NULL);
    return EXIT_FAILURE;
}
