/*
 * The thread that reports this host to the cluster: the revision and the slice that the host runs,
 * and the GIDs of its sensitive ports. Both keys are under an etcd lease, so they expire when the
 * daemon ends. The follower cannot do this work, because it blocks in watches.
 *
 * While the thread runs, other threads use only `wake` and `lease`, so there is no lock.
 */
#pragma once

#include <semaphore.h>

#include "host/cluster/networks.h"
#include "host/cluster/sensitive_ports.h"
#include "host/etcd/etcd.h"

struct etcd_reporter {
    struct networks *networks;
    struct ports *ports;
    struct etcd *etcd;
    const char *prefix;
    const atomic_bool *is_stopping;
    bool has_thread;
    pthread_t thread;
    sem_t wake;
    uint64_t lease; /* The lease's id. It never changes, so any thread may read it. */
    uint64_t renewal_ns;
    bool has_lease;
    /* Names this host's key: its IP address, or else its hostname. */
    char address[LIMIT_NAME_SIZE + 1];
    json_t *stored_report, *stored_gids; /* The values that etcd has, or NULL. */
    struct sensitive_ports sensitive_ports;
};

/* Returns 0, or a negative errno with the cause. */
int etcd_reporter_start(struct etcd_reporter *reporter, struct networks *networks,
                        struct ports *ports, const char *prefix, const struct etcd_options *options,
                        struct reason *reason);

/* Call this when the running revision has changed. */
void etcd_reporter_wake(struct etcd_reporter *reporter);

/* Call this after setting the options' `is_stopping` flag. It also accepts zeroed memory. */
void etcd_reporter_stop(struct etcd_reporter *reporter);
