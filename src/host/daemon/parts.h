/*
 * The daemon's root object, which owns every part. Each part gets pointers to the parts that it
 * uses when daemon.c starts it. The pointers below do not change while sessions run.
 *
 * Each part has its own locks. A thread that needs several takes them in this order:
 *
 *     1. networks.edit_lock      a whole `fairverbs net apply`
 *     2. the cluster's lock      the copy of etcd's intent, and the commands' connection to etcd
 *     3. networks.table_lock     replacing this host's table
 *     4. policy.lock             one change of policy, including writing the state file
 *     5. registry.lock           accounts, tenants, bindings, overrides and the rulebook
 *     6. host_usage.lock         what accounts use
 *     7. ports.governors.lock    the governors, and the gates that they govern
 *
 * The rdma_cm manager's lock is never held together with any of those seven. The NIC's overlay lock
 * may be taken under the manager's lock, and under locks 1 to 3. A context's `destroy_lock` may be
 * taken under its tenant's `contexts_lock`, and a verb that destroys an object takes the NIC's own
 * locks under it. A link's lock may be taken under the NIC's XRC lock. Every other lock in the
 * parts below is a leaf.
 *
 * The engine's thread takes none of these locks, so a thread may wait in engine_call() while it
 * holds any of them. The called function may then use the state that the waiting thread has locked.
 */
#pragma once

#include "host/cluster/cluster.h"
#include "host/cm/id.h"
#include "host/policy/binding_watch.h"

struct daemon {
    struct settings *settings;
    struct nic *nic;
    struct ports ports;
    struct host_usage host_usage;
    struct registry registry;
    struct policy policy;
    struct binding_watch binding_watch;
    struct cm_manager cm;
    struct networks networks;
    struct cluster *cluster; /* NULL without etcd. */
};
