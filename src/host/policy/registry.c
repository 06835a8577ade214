#include "host/policy/registry.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/nic/link/link.h"
#include "params/terms.h"

#define TERM_CAPS (1U << TERM_MAX_RATE | 1U << TERM_MAX_MESSAGE_RATE)

static_assert(LIMIT_PORTS <= 64, "a tenant has a bit for each");

void registry_init(struct registry *registry, struct nic *nic, struct ports *ports,
                   struct host_usage *host_usage, struct settings *settings)
{
    *registry = (struct registry){.nic = nic,
                                  .ports = ports,
                                  .host_usage = host_usage,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .settings = settings};
    list_init(&registry->overrides);
    list_init(&registry->bindings);
    list_init(&registry->accounts);
    list_init(&registry->tenants);
}

static struct subject subject_of_account(const char *name)
{
    struct subject subject = {0};

    snprintf(subject.account, sizeof(subject.account), "%s", name);
    return subject;
}

struct subject registry_subject_of(const struct tenant *tenant)
{
    struct subject subject = subject_of_account(tenant->account->name);

    memcpy(subject.tenant, tenant->name, sizeof(subject.tenant));
    subject.run_id = tenant->run_id;
    return subject;
}

struct terms registry_account_terms(const struct registry *registry, const char *name)
{
    struct subject subject = subject_of_account(name);
    struct terms terms = rulebook_terms(&registry->settings->rulebook, name);
    const struct net_account *intent_table = net_find_account(registry->intent_table, name);

    if (intent_table)
        terms_overlay(&terms, &intent_table->terms);
    terms_overlay(&terms, &overrides_find(&registry->overrides, &subject)->by_operator);
    return terms;
}

uint64_t registry_reserved_bps(const struct registry *registry, const char *account)
{
    return max_u64(registry_account_terms(registry, account).values[TERM_MIN_RATE],
                   overrides_tenant_minimums_bps(&registry->overrides, account, true));
}

static void update_account_terms(struct registry *registry, struct account *account)
{
    account->terms = registry_account_terms(registry, account->name);
    terms_set(&account->terms, TERM_MIN_RATE, registry_reserved_bps(registry, account->name));
    account_usage_set_terms(registry->host_usage, &account->account_usage, &account->terms);
}

/*
 * Tenants in several containers may request one name. An operator's override of that name binds
 * each of those tenants, except for the minimum, which is reserved only once.
 */
static struct override effective_override(const struct registry *registry,
                                          const struct tenant *tenant)
{
    struct subject subject = registry_subject_of(tenant);
    struct override override = *overrides_find(&registry->overrides, &subject);

    if (!tenant->run_id && strcmp(tenant->name, tenant->requested_name) != 0) {
        memcpy(subject.tenant, tenant->requested_name, sizeof(subject.tenant));

        struct terms by_operator = overrides_find(&registry->overrides, &subject)->by_operator;
        terms_withdraw(&by_operator, 1U << TERM_MIN_RATE);
        terms_overlay(&by_operator, &override.by_operator);
        override.by_operator = by_operator;
    }
    if (tenant->is_bound) {
        struct terms by_operator = tenant->from_binding;

        terms_withdraw(&by_operator, ~TERM_CAPS);
        terms_overlay(&by_operator, &override.by_operator);
        override.by_operator = by_operator;
    }
    if (tenant->owner.container)
        override_merge_owner_terms(&override);
    return override;
}

/* Recomputes the terms in force, as registry.h describes. Returns whether they have changed. */
static bool update_tenant_terms(const struct registry *registry, struct tenant *tenant)
{
    struct override override = effective_override(registry, tenant);
    struct terms own = tenant->from_spec, by_owner = override.by_owner, old = tenant->terms;
    uint64_t pinned = tenant->account->terms.values[TERM_CLASS];

    terms_overlay(&by_owner, &tenant->by_container);
    terms_withdraw(&by_owner, tenant->spec_is_newer);
    terms_overlay(&own, &by_owner);
    if (tenant->is_bound) {
        struct terms all_but_caps = tenant->from_binding;

        terms_withdraw(&all_but_caps, TERM_CAPS);
        terms_withdraw(&own, ~TERM_CAPS);
        terms_overlay(&own, &all_but_caps);
    }
    if (pinned)
        terms_set(&own, TERM_CLASS, pinned);
    tenant->terms = override_tenant_terms(&override, &own);
    return memcmp(&old, &tenant->terms, sizeof(old)) != 0;
}

struct account *registry_get_account(struct registry *registry, const char *name)
{
    struct nic *nic = registry->nic;

    list_for_each (account, &registry->accounts, struct account, link) {
        if (strcmp(account->name, name) == 0) {
            account->references++;
            return account;
        }
    }

    struct account *account =
        calloc(1, sizeof(*account) + nic->port_count * sizeof(*account->ports));
    if (!account)
        return NULL;
    account->id = ++registry->last_account_id;
    account->references = 1;
    snprintf(account->name, sizeof(account->name), "%s", name);
    update_account_terms(registry, account);
    for (uint32_t i = 0; i < nic->port_count; i++)
        port_account_init(&account->ports[i], &nic->ports[i]);
    engine_queue_add_account(&nic->engine_queue, &account->on_engine, account->ports);
    list_append(&registry->accounts, &account->link);
    return account;
}

void registry_put_account(struct registry *registry, struct account *account)
{
    pthread_mutex_lock(&registry->lock);
    if (--account->references == 0) {
        list_remove(&account->link);
        free(account);
    }
    pthread_mutex_unlock(&registry->lock);
}

struct tenant *registry_find(const struct registry *registry, const char *account, const char *name,
                             uint64_t run_id)
{
    list_for_each (tenant, &registry->tenants, struct tenant, link) {
        if ((run_id ? tenant->run_id == run_id : strcmp(tenant->name, name) == 0) &&
            strcmp(tenant->account->name, account) == 0)
            return tenant;
    }
    return NULL;
}

struct tenant_binding *registry_find_binding(const struct registry *registry, uint64_t id)
{
    list_for_each (binding, &registry->bindings, struct tenant_binding, link) {
        if (binding->file.id == id)
            return binding;
    }
    return NULL;
}

/*
 * A run's id is random and cannot be guessed, so it is valid in any container. A name is valid only
 * within one container, and never leads into a bound tenant. A run in a bound cgroup is part of the
 * bound tenant.
 */
struct tenant *registry_find_own(const struct registry *registry, const struct caller *caller,
                                 const char *name, uint64_t run_id)
{
    if (run_id)
        return registry_find(registry, caller->account->name, name,
                             caller->binding_id ? caller->binding_id : run_id);
    list_for_each (tenant, &registry->tenants, struct tenant, link) {
        if (tenant->account == caller->account && !tenant->is_bound &&
            tenant->owner.container == caller->owner.container &&
            (!tenant->run_id || tenant->owner.uid == caller->owner.uid) &&
            (strcmp(tenant->name, name) == 0 ||
             (!tenant->run_id && strcmp(tenant->requested_name, name) == 0)))
            return tenant;
    }
    return NULL;
}

/*
 * If the name is taken, uses NAME.ID. The tenant's id is unique, so the first try nearly always
 * succeeds.
 */
static void name_tenant(struct registry *registry, struct tenant *tenant, const char *wanted)
{
    snprintf(tenant->name, sizeof(tenant->name), "%s", wanted);
    for (uint64_t number = tenant->id;
         registry_find(registry, tenant->account->name, tenant->name, 0); number++) {
        char suffix[24];
        size_t room = sizeof(tenant->name) - 1 - sprintf(suffix, ".%lu", number);
        size_t kept = min_u64(strlen(wanted), room);

        while ((wanted[kept] & 0xc0) == 0x80) /* Do not cut inside a UTF-8 character. */
            kept--;
        memcpy(tenant->name + kept, suffix, strlen(suffix) + 1);
    }
}

static struct tenant *create_tenant(struct registry *registry, const struct caller *caller,
                                    const struct tenant_spec *spec)
{
    struct nic *nic = registry->nic;
    struct account *account = caller->account;
    struct tenant *tenant = calloc(1, sizeof(*tenant) + nic->port_count * sizeof(*tenant->ports));

    if (!tenant)
        return NULL;
    tenant->id = ++registry->last_tenant_id;
    tenant->account = account;
    tenant->run_id = spec->run_id;
    tenant->owner = caller->owner;
    memcpy(tenant->requested_name, spec->name, sizeof(tenant->requested_name));
    name_tenant(registry, tenant, spec->name);
    for (uint32_t i = 0; i < nic->port_count; i++) {
        port_tenant_init(&tenant->ports[i], &nic->ports[i], &account->ports[i], tenant->name);
        tenant->ports[i].hook.owner = caller->owner;
    }
    account->tenants++;
    list_append(&registry->tenants, &tenant->link);
    return tenant;
}

/* The argument of a call on the engine's thread. The waiting thread holds the registry's lock. */
struct registry_call {
    struct registry *registry;
    struct tenant *tenant;
    const char *account; /* Selects this account's tenants, or with NULL all tenants. */
};

static void configure_gates(const struct tenant *tenant, struct gated_tenant *gated)
{
    struct governor_tenant *governed = &gated->governed;

    governed->account = tenant->account->id;
    governed->own = convert_terms_to_share(&tenant->terms);
    governed->of_account = convert_terms_to_share(&tenant->account->terms);
    governed->classifier.pinned = tenant->terms.values[TERM_CLASS];
    governed->chunk_bytes = tenant->chunking.chunk_bytes;
    governed->bytes_per_wait = tenant->chunking.bytes_per_wait;
    gated_tenant_publish(gated, &tenant->account->terms);
}

static bool account_matches(const struct account *account, const char *name)
{
    return !name || strcmp(account->name, name) == 0;
}

void registry_set_terms_on_nic(const struct registry *registry, struct tenant *tenant)
{
    struct nic *nic = registry->nic;

    for (uint32_t i = 0; i < nic->port_count; i++) {
        port_account_set_terms(&tenant->account->ports[i], &nic->ports[i], &tenant->account->terms);
        port_tenant_set_terms(&tenant->ports[i], &tenant->terms);
    }
}

static void set_terms_on_nic(void *argument)
{
    const struct registry_call *call = argument;

    registry_set_terms_on_nic(call->registry, call->tenant);
}

static void set_all_terms_on_nic(void *argument)
{
    const struct registry_call *call = argument;

    list_for_each (tenant, &call->registry->tenants, struct tenant, link) {
        if (account_matches(tenant->account, call->account))
            registry_set_terms_on_nic(call->registry, tenant);
    }
}

/* Returns a bit for each port whose governor has been given the tenant's terms. */
static uint64_t set_terms_on_governors(struct ports *ports, struct tenant *tenant)
{
    uint64_t gated_ports = 0;

    pthread_mutex_lock(&ports->governors.lock);
    for (uint32_t i = 0; i < ports->count; i++) {
        if (tenant->gated[i]) {
            configure_gates(tenant, tenant->gated[i]);
            gated_ports |= UINT64_C(1) << i;
        }
    }
    pthread_mutex_unlock(&ports->governors.lock);
    return gated_ports;
}

static void run_epochs(struct ports *ports, uint64_t gated_ports)
{
    pthread_mutex_lock(&ports->governors.lock);
    for (; gated_ports; gated_ports &= gated_ports - 1)
        gated_port_run_epoch(&ports->all[__builtin_ctzll(gated_ports)]);
    pthread_mutex_unlock(&ports->governors.lock);
}

void registry_apply_terms(struct registry *registry, const char *name)
{
    uint64_t gated_ports = 0;

    list_for_each (account, &registry->accounts, struct account, link) {
        if (account_matches(account, name))
            update_account_terms(registry, account);
    }
    list_for_each (tenant, &registry->tenants, struct tenant, link) {
        if (account_matches(tenant->account, name)) {
            update_tenant_terms(registry, tenant);
            gated_ports |= set_terms_on_governors(registry->ports, tenant);
        }
    }
    run_epochs(registry->ports, gated_ports);
    engine_call(registry->nic->engine, set_all_terms_on_nic,
                &(struct registry_call){.registry = registry, .account = name});
}

static void apply_spec(struct registry *registry, struct tenant *tenant,
                       const struct tenant_spec *spec, bool starts_run)
{
    struct tenant_chunking before = tenant->chunking;
    struct terms from_spec = convert_spec_to_terms(spec, &tenant->from_spec, &tenant->chunking);

    terms_overlay(&tenant->from_spec, &from_spec);
    if (starts_run)
        tenant->spec_is_newer |= from_spec.given;
    if (update_tenant_terms(registry, tenant) || tenant->members == 1 ||
        memcmp(&before, &tenant->chunking, sizeof(before)) != 0) {
        run_epochs(registry->ports, set_terms_on_governors(registry->ports, tenant));
        engine_call(registry->nic->engine, set_terms_on_nic,
                    &(struct registry_call){.registry = registry, .tenant = tenant});
    }
}

static void revoke_captures(void *argument)
{
    const struct registry_call *call = argument;

    for (uint32_t i = 0; i < call->registry->nic->port_count; i++)
        call->tenant->ports[i].hook.owner.uid = OWNER_NOBODY;
}

struct tenant *registry_add_bound_tenant(struct registry *registry, const struct caller *caller,
                                         const struct binding_file *binding)
{
    struct tenant_spec spec = {.run_id = binding->id};

    memcpy(spec.name, binding->tenant, sizeof(spec.name));

    struct tenant *tenant = create_tenant(registry, caller, &spec);
    if (!tenant)
        return NULL;
    tenant->is_bound = true;
    tenant->from_binding = binding->terms;
    tenant->members = 1;
    tenant->account->references++;
    apply_spec(registry, tenant, &spec, false);
    return tenant;
}

struct tenant *registry_join(struct registry *registry, const struct caller *caller,
                             const struct tenant_spec *spec, bool starts_run)
{
    pthread_mutex_lock(&registry->lock);

    struct tenant *tenant = registry_find_own(
        registry, caller, spec->name, caller->binding_id ? caller->binding_id : spec->run_id);
    if (!tenant)
        tenant = create_tenant(registry, caller, spec);
    if (tenant && tenant->owner.uid != caller->owner.uid && !tenant->has_other_users) {
        tenant->has_other_users = true;
        engine_call(registry->nic->engine, revoke_captures,
                    &(struct registry_call){.registry = registry, .tenant = tenant});
    }
    if (tenant)
        tenant->members++;
    if (tenant && tenant->owner.uid == caller->owner.uid)
        apply_spec(registry, tenant, spec, starts_run);
    pthread_mutex_unlock(&registry->lock);
    return tenant;
}

void registry_count(const struct registry *registry, struct tenant *tenant, uint32_t port,
                    uint64_t now_ns, struct tenant_status *row, struct tenant_counters *total)
{
    bool is_software = port < registry->nic->port_count;

    row->port = port;
    if (is_software) {
        struct port_tenant *on_port = &tenant->ports[port];
        struct classifier classifier;

        load_words(&classifier, &on_port->classifier, sizeof(classifier));
        row->class = classifier_class(&classifier, now_ns);
        row->qps = on_port->objects.qps;
        row->counters = port_tenant_read_counters(on_port, now_ns);
        counters_add(total, &row->counters);
    }
    if (tenant->gated[port])
        gated_tenant_count(tenant->gated[port], now_ns, row);
    if (!is_software)
        counters_add(total, &row->counters);
}

static void leave_ports(struct registry *registry, struct tenant *tenant)
{
    tenant->account->used_ports |= tenant->used_ports;
    pthread_mutex_lock(&registry->ports->governors.lock);
    for (uint64_t ports = tenant->used_ports; ports; ports &= ports - 1) {
        uint32_t port = __builtin_ctzll(ports);
        struct tenant_status row = {0};

        registry_count(registry, tenant, port, clock_now_ns(), &row,
                       &registry->ended_tenants[port]);
        counters_add(&tenant->account->ended_tenants[port], &row.counters);
        if (tenant->gated[port])
            gated_tenant_remove(tenant->gated[port]);
    }
    pthread_mutex_unlock(&registry->ports->governors.lock);
}

void registry_leave(struct registry *registry, struct tenant *tenant)
{
    if (!tenant)
        return;
    pthread_mutex_lock(&registry->lock);
    if (--tenant->members == 0) {
        leave_ports(registry, tenant);
        for (uint32_t i = 0; i < LIMIT_PORTS; i++)
            free(tenant->gated[i]);
        list_remove(&tenant->link);
        tenant->account->tenants--;
        free(tenant);
    }
    pthread_mutex_unlock(&registry->lock);
}

void registry_mark_port_used(struct registry *registry, struct tenant *tenant, uint32_t port)
{
    pthread_mutex_lock(&registry->lock);
    tenant->used_ports |= UINT64_C(1) << port;
    pthread_mutex_unlock(&registry->lock);
}

/* The caller holds the registry's lock and the governors' lock. Returns 0 or -ENOMEM. */
static int add_gated_tenant(struct registry *registry, struct tenant *tenant, uint32_t port)
{
    struct gated_tenant *gated = malloc(sizeof(*gated));

    if (!gated)
        return -ENOMEM;
    gated_tenant_add(gated, &registry->ports->all[port]);
    if (port < registry->nic->port_count)
        gated->ungated_requests =
            port_tenant_read_counters(&tenant->ports[port], clock_now_ns()).requests;
    tenant->gated[port] = gated;
    tenant->used_ports |= UINT64_C(1) << port;
    return 0;
}

int registry_add_gate(struct registry *registry, struct tenant *tenant, uint32_t port,
                      struct governed_gate *gate, struct gate_page *page, pid_t pid)
{
    pthread_mutex_lock(&registry->lock);
    pthread_mutex_lock(&registry->ports->governors.lock);

    int error = tenant->gated[port] ? 0 : add_gated_tenant(registry, tenant, port);
    if (!error) {
        governed_gate_add(gate, tenant->gated[port], page, pid);
        configure_gates(tenant, tenant->gated[port]);
        gated_port_run_epoch(tenant->gated[port]->port);
    }
    pthread_mutex_unlock(&registry->ports->governors.lock);
    pthread_mutex_unlock(&registry->lock);
    return error;
}
