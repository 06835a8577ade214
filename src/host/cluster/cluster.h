/*
 * Keeps this daemon in step with its slice of the intent in etcd, and reads and changes the whole
 * intent for commands. cluster.c explains the method.
 *
 * The main thread joins and leaves. Sessions' threads read, write and describe the intent, and two
 * threads of the cluster's own follow etcd and report to it. cluster.c describes the locks.
 */
#pragma once

#include "host/cluster/networks.h"

struct cluster;

/* Each function that returns an int returns 0, or a negative errno with the cause. */

/*
 * Starts the cluster's threads. etcd need not be reachable yet. Sets `*joined` to NULL if the
 * settings name no etcd. Call cluster_leave() afterwards even if this fails.
 */
int cluster_join(struct cluster **joined, const struct cluster_settings *settings,
                 struct networks *networks, struct ports *ports, struct reason *reason);

/* Takes NULL. */
void cluster_leave(struct cluster *cluster);

/*
 * Reads the newest whole intent from etcd. If etcd has none, gives the running document, which may
 * be a slice, with revision zero. The caller gets a reference to the document.
 */
int cluster_read(struct cluster *cluster, struct intent_snapshot *snapshot, struct reason *reason);

/*
 * Like networks_read(), but gives the whole intent of which this host runs a slice. The document is
 * the slice if etcd cannot give that intent.
 */
struct networks_status cluster_read_running(struct cluster *cluster);

/*
 * Writes a new intent, which this host runs by the time of the return. Returns -EAGAIN if the
 * intent in etcd is no longer at `base_revision`.
 */
int cluster_write(struct cluster *cluster, uint64_t base_revision, json_t *document,
                  uint64_t *revision, struct reason *reason);

/*
 * Returns what `fairverbs status --cluster --json` prints, or NULL with the cause. A NULL `cluster`
 * is such an error.
 */
json_t *cluster_describe(struct cluster *cluster, struct reason *reason);
