#include "host/policy/bindings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/policy/change.h"

static struct tenant_binding *find_by_file_name(const struct registry *registry, const char *name)
{
    list_for_each (binding, &registry->bindings, struct tenant_binding, link) {
        if (strcmp(binding->file_name, name) == 0)
            return binding;
    }
    return NULL;
}

static struct tenant_counters count_on_all_ports(const struct registry *registry,
                                                 struct tenant *tenant)
{
    struct tenant_counters total = {0};

    engine_sync(registry->nic->engine);
    pthread_mutex_lock(&registry->ports->governors.lock);
    for (uint64_t ports = tenant->used_ports; ports; ports &= ports - 1)
        registry_count(registry, tenant, __builtin_ctzll(ports), clock_now_ns(),
                       &(struct tenant_status){0}, &total);
    pthread_mutex_unlock(&registry->ports->governors.lock);
    return total;
}

static void log_end(const struct registry *registry, const struct tenant_binding *binding)
{
    struct tenant *tenant = binding->tenant;
    struct tenant_counters total = {0};
    char of_account[2 * LIMIT_NAME_SIZE] = "";

    if (tenant)
        total = count_on_all_ports(registry, tenant);
    if (*binding->account)
        snprintf(of_account, sizeof(of_account), " of account '%s'", binding->account);
    log_line_always("ended: tenant '%s'%s: request_bytes=%" PRIu64 " target_bytes=%" PRIu64
                    " requests=%" PRIu64 " held_ns=%" PRIu64,
                    binding->file.tenant, of_account, total.request_bytes, total.target_bytes,
                    total.requests, total.held_ns);
}

/* The binding is on no list. */
static void free_binding(struct registry *registry, struct tenant_binding *binding)
{
    if (binding->tenant) {
        struct account *account = binding->tenant->account;

        registry_leave(registry, binding->tenant);
        registry_put_account(registry, account);
    }
    free(binding);
}

static void end_binding(struct policy *policy, struct tenant_binding *binding)
{
    struct registry *registry = policy->registry;
    struct reason reason;
    bool had_override = false;

    change_begin(policy);
    list_remove(&binding->link);
    list_for_each (override, &registry->overrides, struct override, link) {
        if (override->subject.run_id == binding->file.id) {
            overrides_swap(&registry->overrides, &(struct override){.subject = override->subject});
            had_override = true;
        }
    }
    if (had_override) {
        registry_apply_terms(registry, NULL);
        if (change_write_state(policy, &reason))
            log_line("%s", reason.text);
    }
    log_end(registry, binding);
    change_end(policy, 0);
    free_binding(registry, binding);
}

/* The caller holds the registry's lock. */
static void set_file(struct registry *registry, struct tenant_binding *binding,
                     const struct binding_file *file)
{
    binding->file = *file;
    if (!*binding->account)
        memcpy(binding->account, file->account, sizeof(binding->account));
    if (binding->tenant) {
        binding->tenant->from_binding = file->terms;
        registry_apply_terms(registry, binding->account);
    }
}

int bindings_update(struct policy *policy, const char *file_name, const struct binding_file *file,
                    struct reason *reason)
{
    struct registry *registry = policy->registry;
    struct tenant_binding *old = find_by_file_name(registry, file_name);
    struct tenant_binding *same_id = file ? registry_find_binding(registry, file->id) : NULL;

    if (same_id && same_id != old)
        return reason_set(reason, -EEXIST, "%s has the same id", same_id->file_name);
    if (file) {
        struct tenant_binding *binding = same_id ? same_id : calloc(1, sizeof(*binding));

        if (!binding)
            return reason_set(reason, -ENOMEM, "the daemon is out of memory");
        pthread_mutex_lock(&registry->lock);
        if (!same_id) {
            snprintf(binding->file_name, sizeof(binding->file_name), "%s", file_name);
            list_prepend(&registry->bindings, &binding->link);
        }
        set_file(registry, binding, file);
        pthread_mutex_unlock(&registry->lock);
    }
    if (old && !same_id)
        end_binding(policy, old);
    return 0;
}

void bindings_free(struct registry *registry)
{
    list_for_each (binding, &registry->bindings, struct tenant_binding, link) {
        list_remove(&binding->link);
        free_binding(registry, binding);
    }
}

struct tenant_binding *bindings_match(const struct registry *registry, const char *cgroups)
{
    struct tenant_binding *innermost = NULL;

    list_for_each (binding, &registry->bindings, struct tenant_binding, link) {
        if (strlen(binding->file.cgroup) > (innermost ? strlen(innermost->file.cgroup) : 0) &&
            cgroup_pattern_matches(binding->file.cgroup, cgroups))
            innermost = binding;
    }
    return innermost;
}

int bindings_start_tenant(struct registry *registry, const struct caller *caller)
{
    if (!caller->binding_id)
        return 0;
    pthread_mutex_lock(&registry->lock);

    struct tenant_binding *binding = registry_find_binding(registry, caller->binding_id);
    if (binding && !binding->tenant)
        binding->tenant = registry_add_bound_tenant(registry, caller, &binding->file);

    int error = binding && !binding->tenant ? -ENOMEM : 0;
    pthread_mutex_unlock(&registry->lock);
    return error;
}
