/*
 * Finds the owners of a real port's QPs that no gate controls. It lists the port's QPs through RDMA
 * netlink, and subtracts the QPs that each process's gates report to the daemon.
 */
#pragma once

#include "tools/inspect/host_snapshot.h"

struct qp_owner {
    uint32_t pid;  /* Zero for a kernel module. */
    char name[32]; /* Printable ASCII. */
    uint64_t qps;
};

struct qp_owners {
    struct qp_owner *all; /* Sorted by descending count of QPs. The caller frees the array. */
    size_t count;
};

/*
 * Returns 0 or a negative errno. The error is -EPERM if the caller is not an operator, because only
 * an operator can see which processes have gates.
 */
int qp_owners_find_unmanaged(const struct host_snapshot *snapshot, const struct port_snapshot *port,
                             struct qp_owners *owners);
