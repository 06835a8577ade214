/* A tenant whose RC QPs are connected to themselves. Any failure exits the process. */
#pragma once

#include <infiniband/verbs.h>

#define LOOPBACK_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

struct loopback_tenant {
    struct ibv_pd *pd;
    struct ibv_cq *cq;
};

/* Returns `made`, or exits with `what` and errno if it is NULL. */
void *require(void *made, const char *what);

/* Opens the first device as the tenant `tenant-NUMBER`. It sets environment variables to do so,
 * which count only for a process's first context. */
struct loopback_tenant loopback_tenant_open(unsigned number, int cq_depth);
void loopback_tenant_close(const struct loopback_tenant *tenant);

/* Creates a QP in RTS. */
struct ibv_qp *loopback_tenant_connect(const struct loopback_tenant *tenant, uint32_t depth);
