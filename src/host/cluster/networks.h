/*
 * The intent that this host runs. This module compiles an intent into the host's table, installs
 * the table in the NIC and the policy, and keeps a copy of the intent on disk for the next start.
 * In a cluster, the document is usually only this host's slice; see host/net/slices.h.
 *
 * The main thread starts and stops it. Sessions' threads and the cluster's follower replace the
 * intent, and any thread but the engine's may read the status. The locks are described below.
 */
#pragma once

#include "host/cluster/datapath.h"
#include "host/net/pieces.h"
#include "host/net/table.h"
#include "host/policy/policy.h"

struct net_agent;

/* One revision of the intent. The document is never modified, so any thread may read it. */
struct intent_snapshot {
    json_t *document;
    uint64_t revision; /* Zero if no intent has been applied. */
};

struct networks_status {
    struct intent_snapshot snapshot;
    struct piece_hash slice;    /* Identifies the slice in etcd, or is empty. */
    char host[LIMIT_NAME_SIZE]; /* This host's name in the intent, or empty if it is not listed. */
    struct reason problem;      /* Why a part of the intent does not work here, or empty. */
};

struct networks {
    struct nic *nic;
    struct policy *policy;
    const char *secret_path;
    struct net_agent *agent;
    struct datapath datapath;
    char path[PATH_MAX + 16];   /* The copy on disk. If empty, no copy is kept. */
    pthread_mutex_t edit_lock;  /* Held for a whole `fairverbs net apply`. */
    pthread_mutex_t table_lock; /* Protects `table` and the copy on disk. */
    struct net_table *table;
    pthread_mutex_t lock; /* Protects `running`. */
    struct networks_status running;
};

/* Each function that returns an int returns 0, or a negative errno with the cause. */

/*
 * Runs the intent that is stored on disk, if any. Call networks_stop() afterwards even if this
 * fails.
 */
int networks_start(struct networks *networks, struct nic *nic, struct policy *policy,
                   const char *secret_path, struct reason *reason);
void networks_stop(struct networks *networks);

/* The caller gets a reference to the document. */
struct networks_status networks_read(struct networks *networks);

/* Returns a new array with the texts of this daemon's addresses, in the order of its links. */
json_t *networks_list_addresses(const struct networks *networks);

/* Checks that the whole document would work on this host, and changes nothing. */
int networks_check(struct networks *networks, json_t *document, struct reason *reason);

/*
 * Stores an intent and runs it, or else changes nothing. With revision zero, only checks the
 * intent.
 */
int networks_replace(struct networks *networks, const struct intent_snapshot *snapshot,
                     struct reason *reason);

/*
 * Runs an intent that the cluster has committed, and that this host therefore cannot refuse. If a
 * part does not work here, runs the rest and records the problem in the status. `slice` is
 * empty for a whole intent. Returns false if nothing of the intent could be run.
 */
bool networks_follow(struct networks *networks, const struct intent_snapshot *snapshot,
                     struct piece_hash slice);
