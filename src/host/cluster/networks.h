/* The intent that this host runs, its last good copy, and putting another in its place. */
#pragma once

#include "host/net/table.h"
#include "host/policy/policy.h"

struct net_agent;

/* Nobody changes its document, so any thread may read it. */
struct intent_snapshot {
    json_t *document;
    uint64_t revision; /* Zero: none has been applied. */
};

struct networks_status {
    struct intent_snapshot snapshot;
    char host[LIMIT_NAME_SIZE]; /* Empty if it has none at this daemon's addresses. */
    struct reason problem;      /* What keeps some of it from working here, if anything. */
};

struct networks {
    struct nic *nic;
    struct policy *policy;
    const char *secret_path;
    struct net_agent *agent;
    char path[PATH_MAX + 16];   /* Empty: no copy is kept. */
    pthread_mutex_t edit_lock;  /* Over a whole `net apply`. */
    pthread_mutex_t table_lock; /* Over a change of the table. */
    struct net_table *table;
    pthread_mutex_t lock; /* Over the last. */
    struct networks_status running;
};

/* Each that can fail returns 0, or a negative errno with the cause. */

/* Runs the last good copy. Whatever it returns, call networks_stop(). */
int networks_start(struct networks *networks, struct nic *nic, struct policy *policy,
                   const char *secret_path, struct reason *reason);
void networks_stop(struct networks *networks);

/* The caller gets a reference to the document. */
struct networks_status networks_read(struct networks *networks);

/* Whether all of a document would work on this host. */
int networks_check(struct networks *networks, json_t *document, struct reason *reason);

/* Stores an edition and runs it, all or nothing. */
int networks_replace(struct networks *networks, const struct intent_snapshot *snapshot,
                     struct reason *reason);

/* Runs as much of one as works here, since the cluster has decided on it. */
void networks_follow(struct networks *networks, const struct intent_snapshot *snapshot);
