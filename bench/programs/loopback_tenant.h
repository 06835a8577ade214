/* For benchmarks: a tenant whose QPs lead to themselves. Any failure ends the process. */
#pragma once

#include <infiniband/verbs.h>

#define SOLO_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

struct solo {
    struct ibv_pd *pd;
    struct ibv_cq *cq;
};

void *need(void *made, const char *what);

/* As the tenant `tenant-NUMBER`, on the first device. */
struct solo solo_open(unsigned number, int cq_depth);
void solo_close(const struct solo *solo);

struct ibv_qp *solo_connect(const struct solo *solo, uint32_t depth);
