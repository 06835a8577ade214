/*
 * A daemon's part in a cluster. One thread follows etcd: it reads what is there, and waits for word
 * that it may have changed. No event's contents matter, so neither does a lost one, or a
 * compaction.
 */
#pragma once

#include "host/cluster/networks.h"

struct cluster;

/* Each that can fail returns 0, or a negative errno with the cause. */

/* Sets `networks->cluster`, if the settings name an etcd. That need not be up. */
int cluster_join(struct cluster **joined, const struct cluster_settings *settings,
                 struct networks *networks, struct ports *ports, struct reason *reason);

/* Takes NULL. */
void cluster_leave(struct cluster *cluster);

/* The newest intent, or the running one if etcd has none. The caller gets a reference. */
int cluster_read(struct cluster *cluster, struct intent_snapshot *snapshot, struct reason *reason);

/* Returns -EAGAIN unless the intent is still at `base_revision`. This host runs it on return. */
int cluster_write(struct cluster *cluster, uint64_t base_revision, json_t *document,
                  uint64_t *revision, struct reason *reason);

/* What `fairverbs status --cluster --json` prints; or NULL with the cause, as for no cluster. */
json_t *cluster_describe(struct cluster *cluster, struct reason *reason);
