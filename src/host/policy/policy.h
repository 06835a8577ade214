/*
 * Changes of policy: by command, by reloading the configuration file (reload.h), and by a new
 * intent.
 *
 * A change is first made in the registry's copy of the policy and checked there, then written to
 * the state file if it is an override, and only then pushed to the ports. A change that fails is
 * undone. Each function that can fail returns 0, or a negative errno with the cause.
 *
 * Sessions' threads, the main thread (on SIGHUP) and the cluster's follower call these functions.
 * `policy.lock` serialises whole changes.
 */
#pragma once

#include "host/policy/registry.h"
#include "ipc/folder.h"

struct policy {
    struct registry *registry;
    pthread_mutex_t lock;      /* Held for a whole change, and taken before the registry's lock. */
    char state_path[PATH_MAX]; /* If empty, overrides are not stored. */
    uint64_t started_ns;
};

/*
 * Reads the stored overrides, and sets the ports' traffic classes. Call policy_stop() afterwards
 * even if this fails.
 */
int policy_start(struct policy *policy, struct registry *registry, const struct folder *folder,
                 struct reason *reason);
void policy_stop(struct policy *policy);

/*
 * The first function checks the terms that a table of the intent gives accounts. The second puts
 * those terms into force, and keeps the pointer until its next call; it also takes NULL.
 */
int policy_check_intent(struct policy *policy, const struct net_table *table,
                        struct reason *reason);
void policy_apply_intent(struct policy *policy, const struct net_table *table);

/* Each of these executes the request of its name, such as REQUEST_SET_ACCOUNT. */
int policy_set_account(struct policy *policy, const struct caller *caller,
                       const struct request *request, struct reply *reply);
int policy_set_tenant(struct policy *policy, const struct caller *caller,
                      const struct request *request, struct reply *reply);
int policy_remove_account(struct policy *policy, const struct caller *caller,
                          const struct request *request, struct reply *reply);
int policy_remove_tenant(struct policy *policy, const struct caller *caller,
                         const struct request *request, struct reply *reply);
int policy_qos(struct policy *policy, const struct caller *caller, const struct request *request,
               struct reply *reply);

/*
 * These check the traffic classes that the file and the overrides give the ports, and put them into
 * force. The caller holds the registry's lock.
 */
int policy_check_qos(const struct registry *registry, struct reason *reason);
void policy_apply_qos(struct registry *registry);
