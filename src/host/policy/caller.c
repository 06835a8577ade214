#include "host/policy/caller.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/identity/user.h"
#include "host/policy/bindings.h"
#include "params/terms.h"

static bool has_operator_uid(const struct caller *caller)
{
    return caller->owner.uid == 0 || caller->owner.uid == geteuid();
}

static bool matches_any_cgroup(const struct operator_origins *origins, const char *cgroups)
{
    for (uint32_t i = 0; i < origins->cgroup_count; i++) {
        if (cgroup_pattern_matches(origins->cgroups[i], cgroups))
            return true;
    }
    return false;
}

/*
 * Takes a reference to the account of the caller's binding, or else to the account that a rule
 * assigns, or else to the user's own account. The caller holds the registry's lock. Returns 0 or
 * -ENOMEM.
 */
static int assign_account(struct caller *caller, struct registry *registry,
                          const struct identity *identity)
{
    char name[LIMIT_NAME_SIZE];

    memcpy(name, caller->user_name, sizeof(name));

    struct account_section *rule = rulebook_assign(&registry->settings->rulebook, identity, name);
    if (rule)
        rule->has_matched = true;

    struct tenant_binding *binding = bindings_match(registry, identity->cgroups);
    if (binding) {
        if (!*binding->account)
            memcpy(binding->account, name, sizeof(name));
        memcpy(name, binding->account, sizeof(name));
        caller->binding_id = binding->file.id;
    }
    caller->is_confined = binding || (rule && *rule->cgroup);
    /* Few examples are kept, so do not let an operator's commands displace the cgroups of jobs. */
    if (!caller->is_confined && (!caller->is_operator || !*registry->cgroup_examples.paths[0]))
        cgroup_examples_add(&registry->cgroup_examples, identity->cgroups);
    caller->account = registry_get_account(registry, name);
    return caller->account ? 0 : -ENOMEM;
}

static int match_rules(struct caller *caller, struct credentials *credentials,
                       struct registry *registry, const struct ucred *peer, const struct user *user,
                       struct reason *reason)
{
    char cgroups[CGROUPS_BYTES];
    struct identity identity = {peer->uid, user->gids, user->gid_count, cgroups, user->uid};
    struct reason cause;
    int error = cgroups_read(peer, cgroups, &cause);

    credentials->is_in_operators_cgroup =
        matches_any_cgroup(&registry->settings->operators_from, cgroups);
    pthread_mutex_lock(&registry->lock);
    /* Refuse an unreadable cgroup, or a process could escape its job's account by hiding it. */
    if (error && rulebook_has_cgroup_rule(&registry->settings->rulebook))
        reason_set(reason, error, "the daemon has rules on cgroups, and %.300s", cause.text);
    else if (error && !list_is_empty(&registry->bindings) && !has_operator_uid(caller))
        reason_set(reason, error, "cgroups are bound to tenants, and %.300s", cause.text);
    else if ((error = assign_account(caller, registry, &identity)))
        reason_set(reason, error, "the daemon is out of memory");
    pthread_mutex_unlock(&registry->lock);
    return error;
}

int caller_identify(struct caller *caller, struct credentials *credentials,
                    struct registry *registry, int socket, struct reason *reason)
{
    struct ucred peer;
    struct user user;
    socklen_t size = sizeof(peer);
    int peer_namespace = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size)
                             ? -errno
                             : container_peer_namespace(socket, peer.pid);
    int error = peer_namespace < 0 ? peer_namespace : user_find(&user, socket, &peer);

    if (error)
        return reason_set(reason, error, "the daemon cannot tell who you are: %s",
                          strerror(-error));
    *caller = (struct caller){.owner.uid = peer.uid, .pid = peer.pid};
    memcpy(caller->user_name, user.name, sizeof(caller->user_name));
    credentials->pid_namespace = peer_namespace;
    caller->is_operator = has_operator_uid(caller) && peer_namespace != PEER_NAMESPACE_OTHER;
    error = match_rules(caller, credentials, registry, &peer, &user, reason);
    caller->is_operator =
        has_operator_uid(caller) &&
        (credentials->is_in_operators_cgroup || (caller->is_operator && !caller->is_confined));
    free(user.gids);
    return error;
}

void caller_set_rights(struct caller *caller, const struct credentials *credentials,
                       const struct registry *registry, int namespace_fd, bool is_gate)
{
    struct container container = container_identify(namespace_fd, credentials->pid_namespace);
    bool counts_as_host =
        credentials->is_in_operators_cgroup ||
        (container.is_host && registry->settings->operators_from.has_host) ||
        (is_gate && namespace_fd < 0 && credentials->pid_namespace == PEER_NAMESPACE_OWN);

    caller->owner.container = counts_as_host ? 0 : container.id;
    caller->can_choose_account = caller->owner.container && !container.is_rootless &&
                                 !container.is_host && !caller->is_confined;
    caller->is_operator = has_operator_uid(caller) && !caller->owner.container &&
                          (!caller->is_confined || credentials->is_in_operators_cgroup);
}

int caller_switch_account(struct caller *caller, struct registry *registry, const char *name,
                          struct reason *reason)
{
    char checked[LIMIT_NAME_SIZE];

    if (!memchr(name, 0, LIMIT_NAME_SIZE) || account_name_parse(name, checked, reason))
        return -EINVAL;
    /*
     * A bound caller is not refused, because a refused process runs ungated on a real port. A job
     * could then escape its terms by naming another account.
     */
    if (caller->binding_id)
        memcpy(checked, caller->account->name, sizeof(checked));
    if (!caller->is_operator && strcmp(checked, caller->account->name) != 0)
        return reason_set(reason, -EPERM,
                          "only root and the daemon's owner may choose an account%s; yours is '%s'",
                          caller_operator_hint(caller), caller->account->name);
    pthread_mutex_lock(&registry->lock);
    caller->account = registry_get_account(registry, checked);
    pthread_mutex_unlock(&registry->lock);
    caller->is_operator = false;
    caller->is_confined = true;
    return caller->account ? 0 : reason_set(reason, -ENOMEM, "the daemon is out of memory");
}

int caller_check_networks(const struct caller *caller, struct reason *reason)
{
    if (!caller->can_choose_account)
        return 0;
    return reason_set(reason, -EACCES,
                      "a uid proves nothing in this container, so the container has no virtual "
                      "networks; ask the operator for a cgroup rule that gives it an account");
}
