#include "host/daemon/registry.h"

#include <assert.h>
#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>

static_assert(LIMIT_PORTS <= 64, "a tenant has a bit for each");

void registry_init(struct registry *registry, struct engine *engine,
                   const struct settings *settings)
{
    *registry = (struct registry){.engine = engine, .lock = PTHREAD_MUTEX_INITIALIZER};
    ports_init(&registry->ports, engine, settings);
    list_init(&registry->accounts);
    list_init(&registry->tenants);
}

static void name_user(uid_t uid, char name[LIMIT_NAME_SIZE])
{
    struct passwd entry, *found;
    char strings[4096];

    if (getpwuid_r(uid, &entry, strings, sizeof(strings), &found) == 0 && found)
        snprintf(name, LIMIT_NAME_SIZE, "%s", found->pw_name);
    else
        snprintf(name, LIMIT_NAME_SIZE, "%u", uid);
}

static struct account *get_account(struct registry *registry, uid_t uid, const char *name)
{
    struct engine *engine = registry->engine;

    list_for_each (account, &registry->accounts, struct account, link) {
        if (account->uid == uid)
            return account;
    }

    struct account *account =
        calloc(1, sizeof(*account) + engine->port_count * sizeof(*account->ports));
    if (!account)
        return NULL;
    account->uid = uid;
    snprintf(account->name, sizeof(account->name), "%s", name);
    for (uint32_t i = 0; i < engine->port_count; i++)
        port_account_init(&account->ports[i], &engine->ports[i]);
    list_append(&registry->accounts, &account->link);
    return account;
}

static void free_account_if_empty(struct account *account)
{
    if (account->users)
        return;
    list_remove(&account->link);
    free(account);
}

struct account *registry_hold_account(struct registry *registry, uid_t uid)
{
    char user[LIMIT_NAME_SIZE];

    name_user(uid, user); /* It may ask the network, so not under the lock. */
    pthread_mutex_lock(&registry->lock);

    struct account *account = get_account(registry, uid, user);
    if (account)
        account->users++;
    pthread_mutex_unlock(&registry->lock);
    return account;
}

void registry_release_account(struct registry *registry, struct account *account)
{
    pthread_mutex_lock(&registry->lock);
    account->users--;
    free_account_if_empty(account);
    pthread_mutex_unlock(&registry->lock);
}

/* By its run if `run_id` is not zero, else by its name. */
static struct tenant *find_tenant(struct registry *registry, const struct account *account,
                                  const char *name, uint64_t run_id)
{
    list_for_each (tenant, &registry->tenants, struct tenant, link) {
        if (tenant->account == account &&
            (run_id ? tenant->run_id == run_id : strcmp(tenant->name, name) == 0))
            return tenant;
    }
    return NULL;
}

/* A second run of a command is NAME.ID, since the id is unique and takes no search to find. */
static void name_tenant(struct registry *registry, struct tenant *tenant, const char *wanted)
{
    snprintf(tenant->name, sizeof(tenant->name), "%s", wanted);
    for (uint64_t number = tenant->id; find_tenant(registry, tenant->account, tenant->name, 0);
         number++) {
        char suffix[24];
        size_t room = sizeof(tenant->name) - 1 - sprintf(suffix, ".%lu", number);
        size_t kept = min_u64(strlen(wanted), room);

        while ((wanted[kept] & 0xc0) == 0x80) /* Cut between characters. */
            kept--;
        memcpy(tenant->name + kept, suffix, strlen(suffix) + 1);
    }
}

static struct tenant *make_tenant(struct registry *registry, struct account *account,
                                  const struct tenant_spec *spec)
{
    struct engine *engine = registry->engine;
    struct tenant *tenant =
        calloc(1, sizeof(*tenant) + engine->port_count * sizeof(*tenant->ports));

    if (!tenant)
        return NULL;
    tenant->id = ++registry->tenants_made;
    tenant->account = account;
    tenant->run_id = spec->run_id;
    tenant->weight = 1;
    name_tenant(registry, tenant, spec->name);
    for (uint32_t i = 0; i < engine->port_count; i++)
        port_tenant_init(&tenant->ports[i], &engine->ports[i], &account->ports[i], tenant->name);
    account->users++;
    list_append(&registry->tenants, &tenant->link);
    return tenant;
}

/* What the engine's thread is asked to do something to, while the caller holds the lock. */
struct change {
    struct registry *registry;
    struct tenant *tenant;
    /* For a new gate. */
    uint32_t port;
    struct gate *gate;
    struct gate_page *page;
    struct gated_tenant *first; /* Its memory, if the tenant has had no gate on the port. */
};

static void tell_governor(const struct tenant *tenant, struct governor_tenant *governed)
{
    governed->account = tenant->account->uid;
    governed->weight = tenant->weight;
    governed->classifier.pinned = tenant->pinned_class;
    governed->max_rate_bps = tenant->limits.max_rate_bps;
    governed->chunk_bytes = tenant->limits.chunk_bytes;
    governed->bytes_per_wait = tenant->limits.bytes_per_wait;
}

static void spread_settings(void *argument)
{
    const struct change *change = argument;
    struct tenant *tenant = change->tenant;

    for (uint32_t i = 0; i < change->registry->engine->port_count; i++) {
        tenant->ports[i].share.weight = tenant->weight;
        tenant->ports[i].classifier.pinned = tenant->pinned_class;
        port_tenant_review(&tenant->ports[i]);
    }
    for (uint32_t i = 0; i < LIMIT_PORTS; i++) {
        if (tenant->gated[i]) {
            tell_governor(tenant, &tenant->gated[i]->governed);
            gated_port_govern(tenant->gated[i]->port);
        }
    }
}

static void apply_spec(struct registry *registry, struct tenant *tenant,
                       const struct tenant_spec *spec)
{
    struct tenant_limits before = tenant->limits;

    if (spec->weight)
        tenant->weight = spec->weight;
    if (spec->pinned_class != CLASS_IDLE)
        tenant->pinned_class = spec->pinned_class;
    tenant_limits_replace(&tenant->limits, &spec->limits);
    tenant_limits_tighten(&tenant->limits, &spec->ceilings);
    if (spec->weight || spec->pinned_class != CLASS_IDLE ||
        memcmp(&before, &tenant->limits, sizeof(before)) != 0)
        engine_call(registry->engine, spread_settings,
                    &(struct change){.registry = registry, .tenant = tenant});
}

struct tenant *registry_join(struct registry *registry, uid_t uid, const struct tenant_spec *spec)
{
    struct account *account = registry_hold_account(registry, uid);

    if (!account)
        return NULL;
    pthread_mutex_lock(&registry->lock);

    struct tenant *tenant = find_tenant(registry, account, spec->name, spec->run_id);
    if (!tenant)
        tenant = make_tenant(registry, account, spec);
    if (tenant) {
        tenant->members++;
        apply_spec(registry, tenant, spec);
    }
    pthread_mutex_unlock(&registry->lock);
    registry_release_account(registry, account);
    return tenant;
}

void registry_add_counters(const struct registry *registry, const struct tenant *tenant,
                           struct tenant_counters sums[LIMIT_DEVICES])
{
    for (uint32_t i = 0; i < registry->engine->port_count; i++) {
#define X(name, help) sums[i].name += tenant->ports[i].counters.name;
        TENANT_COUNTERS(X)
#undef X
    }
}

static void leave_ports(void *argument)
{
    const struct change *change = argument;
    const struct tenant *tenant = change->tenant;

    registry_add_counters(change->registry, tenant, change->registry->departed);
    for (uint32_t i = 0; i < LIMIT_PORTS; i++) {
        if (tenant->gated[i])
            gated_tenant_remove(tenant->gated[i]);
    }
}

void registry_leave(struct registry *registry, struct tenant *tenant)
{
    if (!tenant)
        return;
    pthread_mutex_lock(&registry->lock);
    if (--tenant->members == 0) {
        if (tenant->used_ports)
            engine_call(registry->engine, leave_ports,
                        &(struct change){.registry = registry, .tenant = tenant});
        for (uint32_t i = 0; i < LIMIT_PORTS; i++)
            free(tenant->gated[i]);
        list_remove(&tenant->link);
        tenant->account->users--;
        free_account_if_empty(tenant->account);
        free(tenant);
    }
    pthread_mutex_unlock(&registry->lock);
}

bool registry_note_open(struct registry *registry, struct tenant *tenant, uint32_t port)
{
    pthread_mutex_lock(&registry->lock);
    tenant->used_ports |= UINT64_C(1) << port;

    bool is_capped = tenant->limits.max_rate_bps;
    pthread_mutex_unlock(&registry->lock);
    return is_capped;
}

static void link_gate(void *argument)
{
    const struct change *change = argument;
    struct tenant *tenant = change->tenant;
    uint32_t port = change->port;

    if (change->first) {
        gated_tenant_add(change->first, &change->registry->ports.all[port]);
        tell_governor(tenant, &change->first->governed);
        if (port < change->registry->engine->port_count)
            change->first->ungated_requests = tenant->ports[port].counters.requests;
    }
    gate_add(change->gate, tenant->gated[port], change->page);
}

int registry_add_gate(struct registry *registry, struct tenant *tenant, uint32_t port,
                      struct gate *gate, struct gate_page *page)
{
    struct change change = {
        .registry = registry, .tenant = tenant, .port = port, .gate = gate, .page = page};

    pthread_mutex_lock(&registry->lock);
    if (!tenant->gated[port])
        tenant->gated[port] = change.first = malloc(sizeof(*change.first));

    int error = tenant->gated[port] ? 0 : -ENOMEM;
    if (!error) {
        tenant->used_ports |= UINT64_C(1) << port;
        engine_call(registry->engine, link_gate, &change);
    }
    pthread_mutex_unlock(&registry->lock);
    return error;
}

struct injection {
    const struct fault_request *request;
    struct engine *engine;
    struct tenant *tenant;
    bool found_device, took_effect;
};

static void inject(void *argument)
{
    struct injection *injection = argument;
    const char *device = injection->request->device;

    for (uint32_t i = 0; i < injection->engine->port_count; i++) {
        if (*device && strcmp(device, injection->engine->ports[i].description.name) != 0)
            continue;
        injection->found_device = true;
        injection->took_effect |=
            faults_inject(&injection->tenant->ports[i], &injection->request->fault);
    }
}

int registry_inject(struct registry *registry, uid_t uid, const struct fault_request *request,
                    struct reason *reason)
{
    struct injection injection = {.request = request, .engine = registry->engine};

    if (!fault_is_valid(&request->fault) || !memchr(request->tenant, 0, LIMIT_NAME_SIZE) ||
        !memchr(request->device, 0, LIMIT_NAME_SIZE))
        return -EINVAL;
    pthread_mutex_lock(&registry->lock);
    list_for_each (account, &registry->accounts, struct account, link) {
        if (account->uid == uid)
            injection.tenant = find_tenant(registry, account, request->tenant, request->run_id);
    }
    if (injection.tenant)
        engine_call(registry->engine, inject, &injection);
    pthread_mutex_unlock(&registry->lock);

    if (!injection.tenant)
        return reason_set(reason, -ENOENT, "you have no tenant '%s'; see 'fairverbs status'",
                          request->tenant);
    if (!injection.found_device)
        return reason_set(reason, -ENODEV, "there is no software device '%s'", request->device);
    if (!injection.took_effect)
        return reason_set(reason, -ENOENT, "'%s' has no such QP, or it is already reset or broken",
                          request->tenant);
    return 0;
}
