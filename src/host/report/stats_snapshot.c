#include "host/report/stats_snapshot.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "host/nic/control/links.h"
#include "host/policy/minimums.h"

struct stats_snapshot {
    struct registry *registry;
    const struct caller *caller;
    struct status *status;
};

static bool is_visible(const struct stats_snapshot *snapshot, const struct tenant *tenant)
{
    return caller_sees_tenant(snapshot->caller, tenant);
}

static void describe_objects(struct port_tenant *tenant, struct tenant_status *row)
{
    row->contexts = tenant->objects.contexts;
    row->cqs = tenant->objects.cqs;
    row->mrs = tenant->objects.mrs;
    row->registered_bytes = tenant->objects.registered_bytes;
    row->moved_bytes = tenant->objects.moved_bytes;
    pthread_mutex_lock(&tenant->contexts_lock);
    row->latencies = tenant->latencies;
    list_for_each (context, &tenant->contexts, struct context, tenant_link) {
        latencies_add(&row->latencies, &context->page->latencies);
        memory_space_describe(&context->memory, row);
    }
    pthread_mutex_unlock(&tenant->contexts_lock);
}

/* Fills in the members of the row that registry_count() does not. */
static void describe_tenant(const struct registry *registry, struct tenant *tenant, uint32_t port,
                            struct tenant_status *row)
{
    row->id = tenant->id;
    convert_terms_to_status(&tenant->terms, &tenant->chunking, row);
    row->requires_gate = tenant->account->terms.values[TERM_REQUIRE_GATE];
    memcpy(row->name, tenant->name, sizeof(row->name));
    memcpy(row->account, tenant->account->name, sizeof(row->account));
    if (port < registry->nic->port_count)
        describe_objects(&tenant->ports[port], row);
    if (tenant->gated[port]) {
        pthread_mutex_lock(&registry->ports->governors.lock);
        gated_tenant_read_latencies(tenant->gated[port], &row->latencies);
        pthread_mutex_unlock(&registry->ports->governors.lock);
    }
}

/*
 * On entry, the header's `gate_count` is the capacity of `status->gates`. On return it is the
 * number of gates.
 */
static void list_gates(const struct registry *registry, struct status *status)
{
    uint32_t capacity = status->header.gate_count, *count = &status->header.gate_count;

    *count = 0;
    for (uint32_t i = registry->nic->port_count; i < status->header.port_count; i++) {
        list_for_each (gate, &registry->ports->all[i].gates, struct governed_gate, port_link) {
            if (*count < capacity)
                status->gates[(*count)++] = (struct gate_status){
                    i, gate->pid, __atomic_load_n(&gate->page->report.live_qps, __ATOMIC_RELAXED)};
        }
    }
}

/*
 * Clients compute rates from the counters and the time, so this pass does nothing else, and it
 * comes last, when the rows take no page fault. Tenants that the caller may not see count in the
 * totals.
 */
static void read_counters(const struct stats_snapshot *snapshot)
{
    const struct registry *registry = snapshot->registry;
    struct status *status = snapshot->status;
    struct tenant_status *next = status->tenants;
    struct tenant_status hidden_row = {0};

    memcpy(status->totals, registry->ended_tenants, sizeof(status->totals));
    pthread_mutex_lock(&registry->ports->governors.lock);
    status->header.now_ns = clock_now_ns();
    load_words(&status->header.engine, &registry->nic->engine->counters,
               sizeof(status->header.engine));
    list_for_each (tenant, &registry->tenants, struct tenant, link) {
        for (uint64_t ports = tenant->used_ports; ports; ports &= ports - 1) {
            uint32_t port = __builtin_ctzll(ports);

            registry_count(registry, tenant, port, status->header.now_ns,
                           is_visible(snapshot, tenant) ? next++ : &hidden_row,
                           &status->totals[port]);
        }
    }
    list_gates(registry, status);
    pthread_mutex_unlock(&registry->ports->governors.lock);
}

static void describe_tenants(const struct stats_snapshot *snapshot)
{
    struct tenant_status *next = snapshot->status->tenants;

    list_for_each (tenant, &snapshot->registry->tenants, struct tenant, link) {
        uint64_t ports = is_visible(snapshot, tenant) ? tenant->used_ports : 0;

        for (; ports; ports &= ports - 1)
            describe_tenant(snapshot->registry, tenant, __builtin_ctzll(ports), next++);
    }
}

static struct account_status *add_account(struct account_stats *accounts,
                                          const struct account *account, uint32_t port)
{
    struct account_status *row = &accounts->rows[accounts->count++];

    *row = (struct account_status){.port = port,
                                   .weight = terms_weight(&account->terms),
                                   .counters = account->ended_tenants[port]};
    memcpy(row->name, account->name, sizeof(row->name));
    return row;
}

static int sum_accounts(const struct registry *registry, const struct status *status,
                        struct account_stats *accounts)
{
    size_t capacity = status->header.tenant_count + 1;

    list_for_each (account, &registry->accounts, struct account, link)
        capacity += __builtin_popcountll(account->used_ports);
    if (!(accounts->rows = calloc(capacity, sizeof(*accounts->rows))))
        return -ENOMEM;
    list_for_each (account, &registry->accounts, struct account, link) {
        struct account_status *rows[LIMIT_PORTS] = {0};

        for (uint64_t ports = account->used_ports; ports; ports &= ports - 1)
            rows[__builtin_ctzll(ports)] = add_account(accounts, account, __builtin_ctzll(ports));
        for (uint32_t i = 0; i < status->header.tenant_count; i++) {
            const struct tenant_status *tenant = &status->tenants[i];

            if (strcmp(tenant->account, account->name) != 0)
                continue;
            if (!rows[tenant->port])
                rows[tenant->port] = add_account(accounts, account, tenant->port);
            rows[tenant->port]->tenants++;
            rows[tenant->port]->qps += tenant->qps;
            counters_add(&rows[tenant->port]->counters, &tenant->counters);
        }
    }
    return 0;
}

int stats_snapshot_take(struct registry *registry, const struct caller *caller,
                        struct status *status, struct account_stats *accounts)
{
    struct stats_snapshot snapshot = {registry, caller, status};
    struct status_header *header = &status->header;
    struct rlimit files = {0};
    uint64_t capacity_bps = caller->is_operator ? minimums_capacity_bps(registry) : 0;

    memset(status, 0, sizeof(*status));
    getrlimit(RLIMIT_NOFILE, &files);
    /*
     * The engine updates its counters after it writes completions. Wait for the current turn to
     * end, so that the counters include every completion that the caller has seen.
     */
    engine_sync(registry->nic->engine);
    pthread_mutex_lock(&registry->lock);
    *header = (struct status_header){.daemon_pid = getpid(),
                                     .port_count = registry->ports->count,
                                     .latency_target_ns = registry->ports->latency_target_ns,
                                     .real_isolation = ports_real_isolation(registry->ports),
                                     .shows_all = caller->is_operator,
                                     .version = FAIRVERBS_VERSION,
                                     .descriptor_limit = files.rlim_cur,
                                     .capacity_bps = capacity_bps};
    list_for_each (tenant, &registry->tenants, struct tenant, link) {
        if (is_visible(&snapshot, tenant))
            header->tenant_count += __builtin_popcountll(tenant->used_ports);
        /* A member has at most one gate. */
        header->gate_count += caller->is_operator ? tenant->members : 0;
    }

    int error = status_allocate(status);
    if (!error) {
        describe_tenants(&snapshot);
        read_counters(&snapshot);
    }
    if (!error && accounts)
        error = sum_accounts(registry, status, accounts);
    pthread_mutex_unlock(&registry->lock);
    for (uint32_t i = 0; i < header->port_count; i++)
        status->ports[i] = registry->ports->all[i].description;
    links_report(registry->nic, status->links);
    return error;
}
