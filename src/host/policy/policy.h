/*
 * Changes of policy, by command and by reloading the file. Each is checked, then stored, and only
 * then put into force. All return 0, or a negative errno with the cause, having changed nothing.
 */
#pragma once

#include "host/policy/registry.h"
#include "ipc/folder.h"

struct policy {
    struct registry *registry;
    pthread_mutex_t lock;      /* Over a whole change. It is taken before the registry's. */
    char state_path[PATH_MAX]; /* Empty: overrides end with the daemon. */
    uint64_t started_ns;
};

/* Reads the stored overrides, and arranges the ports. Whatever it returns, call policy_stop(). */
int policy_start(struct policy *policy, struct registry *registry, const struct folder *folder,
                 struct reason *reason);
void policy_stop(struct policy *policy);

int policy_reload(struct policy *policy, struct reason *reason);

/* The accounts' terms in a table of the intent. The second keeps it, and cannot fail. */
int policy_check_intent(struct policy *policy, const struct net_table *table,
                        struct reason *reason);
void policy_apply_intent(struct policy *policy, const struct net_table *table);

/* These answer the requests of the same names. */
int policy_set_account(struct policy *policy, const struct caller *caller,
                       const struct request *request, struct reply *reply);
int policy_set_tenant(struct policy *policy, const struct caller *caller,
                      const struct request *request, struct reply *reply);
int policy_qos(struct policy *policy, const struct caller *caller, const struct request *request,
               struct reply *reply);
