#include "host/daemon/registry.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void registry_init(struct registry *registry, struct engine *engine)
{
    *registry = (struct registry){.engine = engine, .lock = PTHREAD_MUTEX_INITIALIZER};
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
        calloc(1, sizeof(*account) + engine->port_count * sizeof(*account->shares));
    if (!account)
        return NULL;
    account->uid = uid;
    snprintf(account->name, sizeof(account->name), "%s", name);
    for (uint32_t i = 0; i < engine->port_count; i++)
        fair_init(&account->shares[i], &engine->ports[i].accounts, 1);
    list_append(&registry->accounts, &account->link);
    return account;
}

static void free_account_if_empty(struct account *account)
{
    if (account->tenants)
        return;
    list_remove(&account->link);
    free(account);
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
    name_tenant(registry, tenant, spec->name);
    for (uint32_t i = 0; i < engine->port_count; i++)
        port_tenant_init(&tenant->ports[i], &engine->ports[i], &account->shares[i]);
    account->tenants++;
    list_append(&registry->tenants, &tenant->link);
    return tenant;
}

struct update {
    struct tenant *tenant;
    const struct tenant_spec *spec;
    uint32_t port_count;
};

static void apply_update(void *argument)
{
    const struct update *update = argument;

    for (uint32_t i = 0; i < update->port_count; i++) {
        struct port_tenant *tenant = &update->tenant->ports[i];

        if (update->spec->weight)
            tenant->share.weight = update->spec->weight;
        if (update->spec->pinned_class != CLASS_IDLE)
            tenant->classifier.pinned = update->spec->pinned_class;
        port_tenant_review(tenant);
    }
}

struct tenant *registry_join(struct registry *registry, uid_t uid, const struct tenant_spec *spec)
{
    struct tenant *tenant = NULL;
    char user[LIMIT_NAME_SIZE];

    name_user(uid, user); /* It may ask the network, so not under the lock. */
    pthread_mutex_lock(&registry->lock);

    struct account *account = get_account(registry, uid, user);
    if (account) {
        tenant = find_tenant(registry, account, spec->name, spec->run_id);
        if (!tenant)
            tenant = make_tenant(registry, account, spec);
        if (tenant)
            tenant->members++;
        free_account_if_empty(account);
    }
    pthread_mutex_unlock(&registry->lock);

    if (tenant && (spec->weight || spec->pinned_class != CLASS_IDLE))
        engine_call(registry->engine, apply_update,
                    &(struct update){tenant, spec, registry->engine->port_count});
    return tenant;
}

void registry_leave(struct registry *registry, struct tenant *tenant)
{
    if (!tenant)
        return;
    pthread_mutex_lock(&registry->lock);
    if (--tenant->members == 0) {
        list_remove(&tenant->link);
        tenant->account->tenants--;
        free_account_if_empty(tenant->account);
        free(tenant);
    }
    pthread_mutex_unlock(&registry->lock);
}

/* The rows of a status report, and where the engine finds the rest of each. */
struct reading {
    struct status_header *header;
    struct tenant_status *rows;
    const struct port_tenant **sources;
};

static void read_engine_state(void *argument)
{
    const struct reading *reading = argument;
    uint64_t now_ns = clock_now_ns();

    reading->header->now_ns = now_ns;
    for (uint32_t i = 0; i < reading->header->tenant_count; i++) {
        const struct port_tenant *source = reading->sources[i];
        struct tenant_status *row = &reading->rows[i];

        row->weight = source->share.weight;
        row->class = classifier_class(&source->classifier, now_ns);
        row->class_is_pinned = source->classifier.pinned != CLASS_IDLE;
        row->counters = source->counters;
    }
}

static void add_rows(struct reading *reading, const struct tenant *tenant)
{
    for (uint32_t ports = tenant->opened_ports; ports; ports &= ports - 1) {
        uint32_t index = reading->header->tenant_count++;
        struct tenant_status *row = &reading->rows[index];
        const struct port_tenant *source = &tenant->ports[__builtin_ctz(ports)];

        *row = (struct tenant_status){
            .id = tenant->id,
            .port = __builtin_ctz(ports),
            .contexts = source->held.contexts,
            .qps = source->held.qps,
            .cqs = source->held.cqs,
            .mrs = source->held.mrs,
            .registered_bytes = source->held.registered_bytes,
            .moved_bytes = source->held.moved_bytes,
        };
        memcpy(row->name, tenant->name, sizeof(row->name));
        memcpy(row->account, tenant->account->name, sizeof(row->account));
        reading->sources[index] = source;
    }
}

struct tenant_status *registry_read(struct registry *registry, uid_t uid,
                                    struct status_header *header)
{
    struct reading reading = {.header = header};
    bool sees_all = uid == 0 || uid == geteuid();
    size_t most = 1;

    pthread_mutex_lock(&registry->lock);
    list_for_each (account, &registry->accounts, struct account, link)
        most += account->tenants * registry->engine->port_count;
    reading.rows = calloc(most, sizeof(*reading.rows));
    reading.sources = calloc(most, sizeof(const struct port_tenant *));
    header->tenant_count = 0;
    if (reading.rows && reading.sources) {
        list_for_each (tenant, &registry->tenants, struct tenant, link) {
            if (sees_all || tenant->account->uid == uid)
                add_rows(&reading, tenant);
        }
        engine_call(registry->engine, read_engine_state, &reading);
    } else {
        free(reading.rows);
        reading.rows = NULL;
    }
    pthread_mutex_unlock(&registry->lock);
    free(reading.sources);
    return reading.rows;
}
