/*
 * The thread that reports this host to the cluster: the revision of the intent that the host runs,
 * and whether the host has a tenant that is sensitive to delay. Both keys are under an etcd lease,
 * so they expire when the daemon ends.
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
    uint64_t lease; /* It never changes, and any thread may read it. */
    uint64_t renewal_ns;
    bool has_lease;
    char address[LIMIT_NAME_SIZE + 1];
    json_t *stored_report, *stored_gids;
    struct sensitive_ports sensitive_ports;
};

/* Returns 0, or a negative errno with the cause. */
int etcd_reporter_start(struct etcd_reporter *reporter, struct networks *networks,
                        struct ports *ports, const char *prefix, const struct etcd_options *options,
                        struct reason *reason);

/* Call it when the running revision has changed. */
void etcd_reporter_wake(struct etcd_reporter *reporter);

/* Call it after setting the options' `is_stopping` flag. It accepts zeroed memory too. */
void etcd_reporter_stop(struct etcd_reporter *reporter);
