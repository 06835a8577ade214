/* For benchmarks: a tenant whose QPs lead to themselves. Any failure ends the process. */
#pragma once

#include <infiniband/verbs.h>

#define LOOPBACK_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

struct loopback_tenant {
    struct ibv_pd *pd;
    struct ibv_cq *cq;
};

void *require(void *made, const char *what);

/* As the tenant `tenant-NUMBER`, on the first device. */
struct loopback_tenant loopback_tenant_open(unsigned number, int cq_depth);
void loopback_tenant_close(const struct loopback_tenant *tenant);

struct ibv_qp *loopback_tenant_connect(const struct loopback_tenant *tenant, uint32_t depth);
