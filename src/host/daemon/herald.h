/*
 * The thread that tells a cluster of this host: the revision that it runs, and whether it has a
 * sensitive tenant. Both stand under a lease, and so go when the daemon does.
 */
#pragma once

#include <semaphore.h>

#include "host/daemon/networks.h"
#include "host/daemon/sensitivity.h"
#include "host/etcd/etcd.h"

struct herald {
    struct networks *networks;
    struct etcd *etcd;
    const char *prefix;
    const atomic_bool *is_stopping;
    bool has_thread;
    pthread_t thread;
    sem_t wake;
    uint64_t lease; /* It never changes, and any thread may read it. */
    uint64_t renewal_ns;
    bool has_lease;
    char address[LIMIT_NAME_SIZE + 1];
    json_t *told_report, *told_sensitivity;
    struct sensitivity sensitivity;
};

/* Returns 0, or a negative errno with the cause. */
int herald_start(struct herald *herald, struct networks *networks,
                 const struct etcd_options *options, struct reason *reason);

/* Call it when the running revision has changed. */
void herald_wake(struct herald *herald);

/* The options' flag has been set. It takes zeroed memory too. */
void herald_stop(struct herald *herald);
