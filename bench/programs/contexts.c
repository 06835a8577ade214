/*
 * bench-contexts CONTEXTS ACTIVE SECONDS, under `fairverbs run`
 *
 * Opens that many contexts, each as a tenant with one QP. The active contexts take turns to post a
 * 16-byte WRITE and wait for its completion, and the other contexts stay idle. At the end, the
 * program prints the median time of a WRITE in microseconds. With no active context it only waits.
 */
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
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

static struct pinger open_pinger(unsigned number, bool is_active)
{
    struct loopback_tenant tenant = loopback_tenant_open(number, 1);
    struct pinger pinger = {.qp = loopback_tenant_connect(&tenant, 1)};

    if (is_active)
        pinger.mr = require(ibv_reg_mr(tenant.pd, require(valloc(PAGE_BYTES), "valloc"), PAGE_BYTES,
                                       LOOPBACK_ACCESS),
                            "ibv_reg_mr");
    return pinger;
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
    struct rlimit files;
    unsigned count = argc == 4 ? strtoul(argv[1], NULL, 10) : 0;
    unsigned active = count ? strtoul(argv[2], NULL, 10) : 0;

    if (!count || active > count)
        errx(EXIT_FAILURE, "usage: bench-contexts CONTEXTS ACTIVE SECONDS");
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    unsigned seconds = strtoul(argv[3], NULL, 10);
    struct pinger *pingers = require(calloc(count, sizeof(*pingers)), "calloc");
    for (unsigned i = 0; i < count; i++)
        pingers[i] = open_pinger(i, i < active);
    if (active)
        printf("%f\n", measure_median_ns(pingers, active, seconds * SECOND) / MICROSECOND);
    else
        sleep(seconds);
    free(pingers);
    return EXIT_SUCCESS;
}
