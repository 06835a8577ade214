/*
 * bench-contexts CONTEXTS ACTIVE SECONDS, under `fairverbs run`
 *
 * Opens that many contexts, each with one QP. Each idle context is a tenant, in a process of its
 * own. The active contexts are in this process, and take turns to post a 16-byte WRITE and wait for
 * its completion. At the end, the program prints the median time of a WRITE in microseconds. With
 * no active context it only waits.
 */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/histogram.h"
#include "bench/programs/loopback_tenant.h"

#define MESSAGE_BYTES 16
#define PAGE_BYTES 4096

struct pinger {
    struct ibv_qp *qp;
    struct ibv_mr *mr;
};

static struct pinger open_pinger(void)
{
    struct loopback_tenant tenant = loopback_tenant_open(0, 1);
    void *page = require(valloc(PAGE_BYTES), "valloc");

    return (struct pinger){
        loopback_tenant_connect(&tenant, 1),
        require(ibv_reg_mr(tenant.pd, page, PAGE_BYTES, LOOPBACK_ACCESS), "ibv_reg_mr")};
}

/* Returns once the tenant has its QP. The tenant ends when this process does. */
static void start_idle_tenant(unsigned number)
{
    int ready[2];
    char byte = 0;
    pid_t child = pipe(ready) ? -1 : fork();

    if (child < 0)
        err(EXIT_FAILURE, "fork");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);

        struct loopback_tenant tenant = loopback_tenant_open(number, 1);
        loopback_tenant_connect(&tenant, 1);
        if (write(ready[1], &byte, 1) == 1)
            pause();
        _exit(EXIT_FAILURE);
    }
    close(ready[1]);
    if (read(ready[0], &byte, 1) != 1)
        errx(EXIT_FAILURE, "an idle tenant could not start");
    close(ready[0]);
}

static void ping(const struct pinger *pinger)
{
    uintptr_t start = (uintptr_t)pinger->mr->addr;
    struct ibv_wc completion;
    struct ibv_send_wr *bad_wr;
    struct ibv_send_wr request = {
        .sg_list = &(struct ibv_sge){start, MESSAGE_BYTES, pinger->mr->lkey},
        .num_sge = 1,
        .opcode = IBV_WR_RDMA_WRITE,
        .send_flags = IBV_SEND_SIGNALED,
        .wr.rdma = {start + PAGE_BYTES / 2, pinger->mr->rkey},
    };

    if (ibv_post_send(pinger->qp, &request, &bad_wr))
        errx(EXIT_FAILURE, "ibv_post_send failed");
    while (ibv_poll_cq(pinger->qp->send_cq, 1, &completion) != 1)
        continue;
    if (completion.status)
        errx(EXIT_FAILURE, "%s", ibv_wc_status_str(completion.status));
}

static double measure_median_ns(const struct pinger *pingers, unsigned count, uint64_t span_ns)
{
    static struct histogram times_ns;
    uint64_t now_ns = clock_now_ns();

    for (uint64_t turn = 0, end_ns = now_ns + span_ns; now_ns < end_ns; turn++) {
        uint64_t start_ns = now_ns;

        ping(&pingers[turn % count]);
        now_ns = clock_now_ns();
        histogram_record(&times_ns, now_ns - start_ns);
    }
    return histogram_quantile(&times_ns, 0.5);
}

int main(int argc, char **argv)
{
    unsigned count = argc == 4 ? strtoul(argv[1], NULL, 10) : 0;
    unsigned active = count ? strtoul(argv[2], NULL, 10) : 0;

    if (!count || active > count)
        errx(EXIT_FAILURE, "usage: bench-contexts CONTEXTS ACTIVE SECONDS");

    unsigned seconds = strtoul(argv[3], NULL, 10);
    struct pinger *pingers = require(calloc(count, sizeof(*pingers)), "calloc");
    for (unsigned i = active; i < count; i++)
        start_idle_tenant(i + 1);
    for (unsigned i = 0; i < active; i++)
        pingers[i] = open_pinger();
    if (active)
        printf("%f\n", measure_median_ns(pingers, active, seconds * SECOND) / MICROSECOND);
    else
        sleep(seconds);
    free(pingers);
    return EXIT_SUCCESS;
}
