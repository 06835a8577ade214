/*
 * bench-registering, under `fairverbs run`
 * Prints the mean microseconds that it takes to register a buffer of 64 KiB, WRITE it to another
 * region once, and deregister it. Each round takes the next buffer of a pool.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/util.h"
#include "bench/programs/loopback_tenant.h"

#define BUFFER_BYTES (64 * KIB)
#define BUFFERS 64
#define ROUNDS 20000

static void write_once(const struct loopback_tenant *tenant, struct ibv_qp *qp,
                       const struct ibv_mr *from, const struct ibv_mr *to)
{
    struct ibv_sge source = {(uintptr_t)from->addr, BUFFER_BYTES, from->lkey};
    struct ibv_send_wr *bad_wr, request = {.sg_list = &source,
                                           .num_sge = 1,
                                           .opcode = IBV_WR_RDMA_WRITE,
                                           .send_flags = IBV_SEND_SIGNALED,
                                           .wr.rdma = {(uintptr_t)to->addr, to->rkey}};
    struct ibv_wc completion;
    int count = ibv_post_send(qp, &request, &bad_wr) ? -1 : 0;

    while (count == 0)
        count = ibv_poll_cq(tenant->cq, 1, &completion);
    if (count < 0 || completion.status != IBV_WC_SUCCESS)
        errx(EXIT_FAILURE, "a WRITE failed");
}

int main(void)
{
    uint8_t *pool = require(aligned_alloc(BUFFER_BYTES, (BUFFERS + 1) * BUFFER_BYTES), "malloc");
    struct loopback_tenant tenant = loopback_tenant_open(0, 1);
    struct ibv_qp *qp = loopback_tenant_connect(&tenant, 1);

    memset(pool, 1, (BUFFERS + 1) * BUFFER_BYTES);

    struct ibv_mr *target =
        require(ibv_reg_mr(tenant.pd, pool + BUFFERS * BUFFER_BYTES, BUFFER_BYTES, LOOPBACK_ACCESS),
                "ibv_reg_mr");
    uint64_t start_ns = clock_now_ns();
    for (int round = 0; round < ROUNDS; round++) {
        uint8_t *buffer = pool + round % BUFFERS * BUFFER_BYTES;
        struct ibv_mr *mr =
            require(ibv_reg_mr(tenant.pd, buffer, BUFFER_BYTES, LOOPBACK_ACCESS), "ibv_reg_mr");

        write_once(&tenant, qp, mr, target);
        if (ibv_dereg_mr(mr))
            errx(EXIT_FAILURE, "ibv_dereg_mr failed");
    }
    printf("%.2f\n", (double)(clock_now_ns() - start_ns) / ROUNDS / MICROSECOND);
    return 0;
}
