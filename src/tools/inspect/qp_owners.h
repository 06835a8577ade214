/* Who has QPs on a real port that no gate stands before, from the kernel's own list. */
#pragma once

#include "tools/inspect/host_snapshot.h"

struct qp_owner {
    uint32_t pid;  /* Zero for a part of the kernel. */
    char name[32]; /* Printable ASCII. */
    uint64_t qps;
};

struct qp_owners {
    struct qp_owner *all; /* The caller frees it. Those with the most QPs are first. */
    size_t count;
};

/*
 * Returns 0 or a negative errno: -EPERM for one who is not the daemon's operator, and so cannot
 * tell which processes have gates.
 */
int qp_owners_find_unmanaged(const struct host_snapshot *snapshot, const struct port_snapshot *port,
                             struct qp_owners *owners);
