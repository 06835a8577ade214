#include "host/policy/policy.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/policy/account_check.h"
#include "host/policy/change.h"
#include "host/policy/journal.h"
#include "host/policy/minimums.h"
#include "host/policy/state_file.h"
#include "params/qos.h"
#include "params/terms.h"
#include "sched/shared_limit.h"

#define SYSTEM_STATE_PATH "/var/lib/fairverbs/state.json"
#define STATE_FILE "state.json"
/* The number of overrides by tenants' owners, which all users share. */
#define MAX_OWNER_OVERRIDES 4096

static struct subject subject_of_device(const char *name)
{
    struct subject subject = {0};

    memcpy(subject.device, name, LIMIT_NAME_SIZE);
    return subject;
}

static struct qos qos_of(const struct registry *registry, uint32_t port)
{
    const struct device_settings *device = &registry->settings->devices[port];
    struct subject subject = subject_of_device(device->name);
    struct qos qos = qos_default();

    qos_apply(&qos, &device->qos);
    qos_apply(&qos, &overrides_find(&registry->overrides, &subject)->qos);
    return qos;
}

int policy_check_qos(const struct registry *registry, struct reason *reason)
{
    int error = 0;

    for (uint32_t i = 0; !error && i < registry->nic->port_count; i++) {
        struct qos qos = qos_of(registry, i);

        error = qos_check(&qos, reason);
    }
    return error;
}

static void push_qos_to_ports(void *argument)
{
    struct registry *registry = argument;

    for (uint32_t i = 0; i < registry->nic->port_count; i++) {
        struct qos qos = qos_of(registry, i);

        port_set_qos(&registry->nic->ports[i], &qos);
    }
}

void policy_apply_qos(struct registry *registry)
{
    engine_call(registry->nic->engine, push_qos_to_ports, registry);
}

/*
 * By default a private daemon stores nothing: it exits when idle, and its user would not expect the
 * next daemon to remember.
 */
static void choose_state_path(const struct settings *settings, const struct folder *folder,
                              char path[PATH_MAX])
{
    if (*settings->state_path || settings->idle_exit_ns)
        memcpy(path, settings->state_path, PATH_MAX);
    else if (strcmp(folder->path, FOLDER_OF_SYSTEM) == 0)
        snprintf(path, PATH_MAX, SYSTEM_STATE_PATH);
    else
        snprintf(path, PATH_MAX, "%.*s/" STATE_FILE, (int)(PATH_MAX - sizeof("/" STATE_FILE)),
                 folder->path);
}

int policy_start(struct policy *policy, struct registry *registry, const struct folder *folder,
                 struct reason *reason)
{
    *policy = (struct policy){
        .registry = registry, .lock = PTHREAD_MUTEX_INITIALIZER, .started_ns = clock_now_ns()};
    choose_state_path(registry->settings, folder, policy->state_path);

    int error = cgroups_check_namespace(&registry->settings->rulebook,
                                        &registry->settings->operators_from, reason);
    if (!error && *policy->state_path)
        error = state_file_read(policy->state_path, &registry->overrides, reason);
    if (error)
        return error;
    /*
     * Only warn: the overrides were valid when they were set, and correcting them needs a running
     * daemon.
     */
    if (minimums_check(registry, 0, reason) || policy_check_qos(registry, reason))
        log_line("warning: %s", reason->text);
    policy_apply_qos(registry);
    return 0;
}

void policy_stop(struct policy *policy)
{
    overrides_free(&policy->registry->overrides);
}

/* The minimums that an owner gives tenants must fit within the account's minimum. */
static int check_owner_minimums(const struct registry *registry, const struct override *override,
                                struct reason *reason)
{
    const char *account = override->subject.account;
    uint64_t total_bps = overrides_tenant_minimums_bps(&registry->overrides, account, false);
    uint64_t reserved_bps = registry_reserved_bps(registry, account);

    if (total_bps > reserved_bps)
        return reason_set(
            reason, -ERANGE,
            "its tenants' minimums would add up to %s, and the min-rate of account '%s' is %s",
            term_format(TERM_MIN_RATE, total_bps).text, account,
            term_format(TERM_MIN_RATE, reserved_bps).text);
    return 0;
}

/* Checks, stores and applies an override. If that fails, restores the previous override. */
static int replace_override(struct policy *policy, const struct override *override,
                            struct reason *reason)
{
    struct registry *registry = policy->registry;
    uint64_t old_total_bps = minimums_total_bps(registry);
    struct override old = *override;

    old.is_from_file = false;
    if (overrides_swap(&registry->overrides, &old))
        return reason_set(reason, -ENOMEM, "the daemon is out of memory");

    int error = *override->subject.device ? policy_check_qos(registry, reason)
                                          : minimums_check(registry, old_total_bps, reason);
    if (!error && override->by_owner.values[TERM_MIN_RATE] > old.by_owner.values[TERM_MIN_RATE])
        error = check_owner_minimums(registry, override, reason);
    if (!error)
        error = change_write_state(policy, reason);
    if (error)
        overrides_swap(&registry->overrides, &old);
    if (*override->subject.device)
        policy_apply_qos(registry);
    else
        registry_apply_terms(registry, override->subject.account);
    return error;
}

static int refuse_user(const struct caller *caller, const char *what, struct reason *reason)
{
    return reason_set(reason, -EPERM, "only root and the daemon's owner may change %s%s", what,
                      caller_operator_hint(caller));
}

static void edit_terms(struct terms *terms, const struct terms_request *request)
{
    terms_withdraw(terms, request->terms.withdrawn);
    terms_overlay(terms, &request->terms);
}

static bool is_valid_request(const struct terms_request *request, uint32_t term_count)
{
    return memchr(request->account, 0, LIMIT_NAME_SIZE) &&
           memchr(request->tenant, 0, LIMIT_NAME_SIZE) &&
           terms_are_valid(&request->terms, term_count);
}

static int check_account_request(const struct caller *caller, const struct terms_request *request,
                                 struct subject *subject, struct reason *reason)
{
    *subject = (struct subject){0};
    if (!is_valid_request(request, TERM_COUNT) ||
        account_name_parse(request->account, subject->account, reason))
        return -EINVAL;
    return caller->is_operator ? 0 : refuse_user(caller, "an account", reason);
}

int policy_set_account(struct policy *policy, const struct caller *caller,
                       const struct request *request, struct reply *reply)
{
    struct subject subject;
    int error = check_account_request(caller, &request->terms, &subject, &reply->reason);

    if (error)
        return error;
    reply->number = request->terms.terms.given &&
                    account_check_warns(policy->registry, subject.account, &reply->reason);
    change_begin(policy);

    struct override override = *overrides_find(&policy->registry->overrides, &subject);
    override.subject = subject;
    edit_terms(&override.by_operator, &request->terms);
    error = replace_override(policy, &override, &reply->reason);
    if (!error)
        journal_record_terms(caller, &subject, &request->terms);
    return change_end(policy, error);
}

int policy_remove_account(struct policy *policy, const struct caller *caller,
                          const struct request *request, struct reply *reply)
{
    struct registry *registry = policy->registry;
    struct subject subject;
    struct list removed;
    int error = check_account_request(caller, &request->terms, &subject, &reply->reason);

    if (error)
        return error;
    list_init(&removed);
    change_begin(policy);

    /* The file's minimum, which an override had lowered, may no longer fit. */
    uint64_t total_before_bps = minimums_total_bps(registry);
    list_for_each (override, &registry->overrides, struct override, link) {
        if (strcmp(override->subject.account, subject.account) == 0) {
            list_remove(&override->link);
            list_append(&removed, &override->link);
        }
    }
    if (list_is_empty(&removed))
        error = reason_set(&reply->reason, -ENOENT,
                           "no command has set account '%s' or its tenants; see 'fairverbs account "
                           "list'",
                           subject.account);
    else if (!(error = minimums_check(registry, total_before_bps, &reply->reason)))
        error = change_write_state(policy, &reply->reason);
    if (error)
        list_append_all(&registry->overrides, &removed);
    else
        journal_record(caller, "removed account '%s'", subject.account);
    overrides_free(&removed);
    registry_apply_terms(registry, subject.account);
    return change_end(policy, error);
}

/*
 * Finds the tenant that a `tenant set` names, among those that the caller may see. A match in the
 * caller's own account takes precedence. Otherwise, matches in two accounts are ambiguous.
 */
struct tenant_search {
    const struct caller *caller;
    const struct terms_request *request;
    struct override found;
    bool is_ambiguous;
};

static void consider_tenant(struct tenant_search *search, const struct subject *subject,
                            struct owner owner)
{
    const char *own_account = search->caller->account->name, *wanted = search->request->account;
    const struct subject *found = &search->found.subject;

    if (strcmp(subject->tenant, search->request->tenant) != 0 ||
        (*wanted && strcmp(subject->account, wanted) != 0) ||
        !caller_sees(search->caller, owner, subject->account) ||
        strcmp(found->account, subject->account) == 0 || strcmp(found->account, own_account) == 0)
        return;
    search->is_ambiguous = *found->account && strcmp(subject->account, own_account) != 0;
    search->found = (struct override){.subject = *subject, .owner = owner.uid};
}

/* Copies the override of the named tenant, which must be running or have a stored override. */
static int find_tenant_override(const struct registry *registry, const struct caller *caller,
                                const struct terms_request *request, struct override *override,
                                struct reason *reason)
{
    struct tenant_search search = {.caller = caller, .request = request};

    list_for_each (tenant, &registry->tenants, struct tenant, link) {
        struct subject subject = registry_subject_of(tenant);

        consider_tenant(&search, &subject, tenant->owner);
    }
    list_for_each (each, &registry->overrides, struct override, link)
        consider_tenant(&search, &each->subject, (struct owner){.uid = each->owner});
    if (!*search.found.subject.tenant)
        return reason_set(reason, -ENOENT, "you have no tenant '%s'; see 'fairverbs tenant list'",
                          request->tenant);
    if (search.is_ambiguous)
        return reason_set(reason, -EINVAL,
                          "several accounts have a tenant '%s'; say which with --account",
                          request->tenant);
    *override = *overrides_find(&registry->overrides, &search.found.subject);
    override->subject = search.found.subject;
    override->owner = search.found.owner;
    return 0;
}

static bool is_bound(const struct registry *registry, const struct subject *subject)
{
    const struct tenant *tenant =
        registry_find(registry, subject->account, subject->tenant, subject->run_id);

    return registry_find_binding(registry, subject->run_id) || (tenant && tenant->is_bound);
}

/*
 * An owner may not change a term that an operator has set, except to lower a maximum rate. Of a
 * bound tenant, every term counts as set. The number of overrides is limited too.
 */
static int check_owner_may_set(const struct registry *registry, const struct override *override,
                               const struct terms *requested, struct reason *reason)
{
    const struct tenant_binding *binding =
        registry_find_binding(registry, override->subject.run_id);
    struct terms by_operator = binding ? binding->file.terms : (struct terms){0};
    uint64_t pinned =
        registry_account_terms(registry, override->subject.account).values[TERM_CLASS];
    uint64_t own = 1, all = 1;

    if (pinned)
        terms_set(&by_operator, TERM_CLASS, pinned);
    terms_overlay(&by_operator, &override->by_operator);
    for (enum term term = 0; term < TENANT_TERM_COUNT; term++) {
        bool lowers =
            term_is_cap(term) &&
            stricter(requested->values[term], by_operator.values[term]) == requested->values[term];

        if (terms_has(requested, term) && !term_is_cap(term) &&
            is_bound(registry, &override->subject))
            return reason_set(reason, -EPERM,
                              "'%s' is bound to its cgroup, so only an operator may set its %s",
                              override->subject.tenant, term_specs[term].key);
        if (terms_has(requested, term) && terms_has(&by_operator, term) && !lowers)
            return reason_set(reason, -EPERM, "the operator has set the %s of '%s' to %s",
                              term_specs[term].key, override->subject.tenant,
                              term_format(term, by_operator.values[term]).text);
    }
    list_for_each (each, &registry->overrides, struct override, link) {
        all += each->by_owner.given != 0;
        own +=
            each->by_owner.given && (each->owner == override->owner ||
                                     strcmp(each->subject.account, override->subject.account) == 0);
    }
    if (requested->given && !override->by_owner.given &&
        !shared_limit_admits(own, all, MAX_OWNER_OVERRIDES))
        return reason_set(reason, -ENOSPC,
                          "you have set too many tenants; put some back to their defaults");
    return 0;
}

/*
 * Divides a request between the owner's terms and the operator's. An operator who owns the tenant
 * acts as its owner, unless the tenant is bound, so that the new terms replace the tenant's flags.
 * The minimum is the exception, because only an operator's minimum can raise the account's.
 */
static void edit_tenant_override(struct override *override, const struct caller *caller,
                                 const struct terms_request *request, bool is_bound)
{
    struct terms_request by_owner = *request, by_operator = *request;
    uint64_t all = request->terms.withdrawn | request->terms.given;
    uint64_t operator_mask = !caller->is_operator ? 0
                             : caller->owner.uid == override->owner && !is_bound
                                 ? 1U << TERM_MIN_RATE
                                 : all;

    terms_withdraw(&by_owner.terms, operator_mask);
    terms_withdraw(&by_operator.terms, ~operator_mask);
    by_operator.terms.withdrawn = caller->is_operator ? all : 0;
    edit_terms(&override->by_owner, &by_owner);
    edit_terms(&override->by_operator, &by_operator);
}

static int store_tenant_terms(struct policy *policy, const struct caller *caller,
                              struct override *override, const struct terms_request *request,
                              struct reason *reason)
{
    edit_tenant_override(override, caller, request, is_bound(policy->registry, &override->subject));

    struct terms terms = override_tenant_terms(override, &override->by_owner);
    int error = terms_check_minimum(&terms, override->subject.tenant, reason);
    return error ? error : replace_override(policy, override, reason);
}

static int set_tenant(struct policy *policy, const struct caller *caller,
                      const struct terms_request *request, struct reason *reason)
{
    struct registry *registry = policy->registry;
    struct override override = {0};
    int error = find_tenant_override(registry, caller, request, &override, reason);

    if (caller->owner.container)
        override_merge_owner_terms(&override);
    if (!error && !caller->is_operator)
        error = check_owner_may_set(registry, &override, &request->terms, reason);
    if (!error && caller->owner.container && request->terms.values[TERM_MIN_RATE])
        error = reason_set(reason, -EPERM, "a min-rate can be set only from outside containers");
    if (!error && !caller->owner.container)
        error = store_tenant_terms(policy, caller, &override, request, reason);
    if (error)
        return error;
    journal_record_terms(caller, &override.subject, request);

    struct tenant *tenant = registry_find(registry, override.subject.account,
                                          override.subject.tenant, override.subject.run_id);
    if (tenant && caller->owner.uid == override.owner) {
        if (caller->owner.container)
            edit_terms(&tenant->by_container, request);
        else
            terms_withdraw(&tenant->by_container, request->terms.withdrawn | request->terms.given);
        tenant->spec_is_newer &= ~request->terms.given;
        registry_apply_terms(registry, override.subject.account);
    }
    return 0;
}

int policy_set_tenant(struct policy *policy, const struct caller *caller,
                      const struct request *request, struct reply *reply)
{
    if (!is_valid_request(&request->terms, TENANT_TERM_COUNT) || !*request->terms.tenant)
        return -EINVAL;
    change_begin(policy);
    return change_end(policy, set_tenant(policy, caller, &request->terms, &reply->reason));
}

int policy_remove_tenant(struct policy *policy, const struct caller *caller,
                         const struct request *request, struct reply *reply)
{
    struct terms_request all = request->terms;
    struct override override = {0};

    all.terms = (struct terms){.withdrawn = (1U << TENANT_TERM_COUNT) - 1};
    if (!is_valid_request(&all, TENANT_TERM_COUNT) || !*all.tenant)
        return -EINVAL;
    change_begin(policy);

    int error = find_tenant_override(policy->registry, caller, &all, &override, &reply->reason);
    if (caller->owner.container)
        override_merge_owner_terms(&override);
    if (!error && !caller->is_operator && override.by_operator.given)
        error = reason_set(&reply->reason, -EPERM,
                           "'%s' has terms that you may not remove; set your own to 'default'",
                           all.tenant);
    return change_end(policy, error ? error : set_tenant(policy, caller, &all, &reply->reason));
}

int policy_qos(struct policy *policy, const struct caller *caller, const struct request *request,
               struct reply *reply)
{
    struct registry *registry = policy->registry;
    const struct qos_request *requested = &request->qos;
    bool changes = requested->edit.given || requested->resets;

    if (request->handle >= registry->nic->port_count)
        return -ENODEV;
    if (!qos_edit_is_valid(&requested->edit))
        return -EINVAL;
    if (changes && !caller->is_operator)
        return refuse_user(caller, "traffic classes", &reply->reason);
    change_begin(policy);

    struct override override = {
        .subject = subject_of_device(registry->settings->devices[request->handle].name)};
    if (!requested->resets)
        override.qos = overrides_find(&registry->overrides, &override.subject)->qos;
    qos_edit_extend(&override.qos, &requested->edit);

    struct qos qos = qos_of(registry, request->handle);
    qos_apply(&qos, &requested->edit);

    int error =
        changes && !requested->resets ? qos_check_edit(&qos, &requested->edit, &reply->reason) : 0;
    if (!error && changes)
        error = replace_override(policy, &override, &reply->reason);
    if (!error && changes)
        journal_record_qos(caller, override.subject.device, requested);
    if (!error)
        reply->qos = qos_of(registry, request->handle);
    return change_end(policy, error);
}

int policy_check_intent(struct policy *policy, const struct net_table *table, struct reason *reason)
{
    struct registry *registry = policy->registry;

    if (!table->account_count)
        return 0;
    change_begin(policy);

    const struct net_table *running = registry->intent_table;
    uint64_t old_total_bps = minimums_total_bps(registry);
    registry->intent_table = table;

    int error = minimums_check(registry, old_total_bps, reason);
    registry->intent_table = running;
    return change_end(policy, error);
}

void policy_apply_intent(struct policy *policy, const struct net_table *table)
{
    change_begin(policy);
    policy->registry->intent_table = table;
    registry_apply_terms(policy->registry, NULL);
    change_end(policy, 0);
}
