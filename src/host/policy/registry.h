/*
 * The accounts and tenants that are connected, and the terms that are in force for each.
 *
 * The terms in force are never edited directly. They are recomputed from their sources whenever a
 * source changes, so a reload of the file cannot undo a command. Later sources override earlier
 * sources, term by term. For an account:
 *
 *     1. its sections in the configuration file;
 *     2. its entry in the intent;
 *     3. an operator's override.
 *
 * The account's minimum rate is then raised to the sum of the minimums that operators have given
 * its tenants. For a tenant:
 *
 *     1. the flags and variables of its processes (`from_spec`);
 *     2. its owner's override, and then what was set from its container, except for the terms
 *        that a later `fairverbs run` has set again (`spec_is_newer`);
 *     3. the class that its account pins;
 *     4. an operator's override, which can lower a maximum rate from 1 or 2 but not raise it.
 *
 * For a tenant in a container, the owner's override counts as part of step 4. A bound tenant
 * (bindings.h) takes only maximum rates from steps 1 and 2. Its weight and class come from its
 * binding, whose maximum rates count as an operator's until an override replaces them. The results
 * are passed to the NIC's ports and to the governors.
 *
 * Any thread but the engine's may call these functions. A function takes `registry.lock` itself
 * unless its comment says otherwise.
 */
#pragma once

#include "config/binding_file.h"
#include "host/identity/cgroups.h"
#include "host/identity/owner.h"
#include "host/policy/convert.h"
#include "host/policy/overrides.h"
#include "host/ports/ports.h"
#include "host/usage/usage.h"

struct registry {
    struct nic *nic;
    struct ports *ports;
    struct host_usage *host_usage;

    /*
     * Protects the members below, and the accounts and tenants. The exceptions are their `ports`,
     * which belong to the engine's thread, and what `gated` points to, which has the governors'
     * lock.
     */
    pthread_mutex_t lock;
    struct settings *settings; /* Only the rulebook and the devices' `qos` ever change. */
    const struct net_table *intent_table;   /* The running intent's table, or NULL. */
    struct cgroup_examples cgroup_examples; /* Of clients that matched no cgroup rule. */
    struct list overrides;
    struct list bindings;
    struct list accounts;
    struct list tenants; /* Oldest first. */
    uint64_t last_account_id, last_tenant_id;
    struct tenant_counters ended_tenants[LIMIT_PORTS]; /* The sum of their counters on each port. */
};

struct account {
    struct list link;
    uint64_t id;
    char name[LIMIT_NAME_SIZE];
    uint32_t references; /* One for each session. */
    uint32_t tenants;
    struct terms terms; /* The terms in force. */
    struct account_usage account_usage;
    uint64_t used_ports; /* A bit for each port that an ended tenant has used. */
    struct tenant_counters ended_tenants[LIMIT_PORTS]; /* The sum of their counters on each port. */
    /* The account's rdma_cm objects. The rdma_cm manager's lock protects this count. */
    uint32_t cm_objects;
    struct engine_account
        on_engine;               /* The account's share of the engine, over all software ports. */
    struct port_account ports[]; /* One for each software port. */
};

struct tenant {
    struct list link;
    uint64_t id;
    struct account *account;
    struct owner owner;         /* The owner of the tenant's first process. */
    bool has_other_users;       /* If so, packet capture and fault injection are refused. */
    char name[LIMIT_NAME_SIZE]; /* Unique within the account. */
    char requested_name[LIMIT_NAME_SIZE]; /* Differs from `name` if another tenant had that name. */
    uint64_t run_id;
    uint32_t members;       /* The sessions that have joined. */
    struct terms from_spec; /* What the owner's processes asked for when they joined. */
    /* A bit for each term that a `fairverbs run` has set after the owner's last `tenant set`. */
    uint64_t spec_is_newer;
    struct tenant_chunking chunking;
    /*
     * Set by `tenant set` in the tenant's container. These terms are not stored as an override,
     * which could reach a later tenant of that name in another container.
     */
    struct terms by_container;
    bool is_bound; /* Stays true if processes outlive the binding. */
    struct terms from_binding;
    struct terms terms;  /* The terms in force. */
    uint64_t used_ports; /* A bit for each port on which the tenant has had a context or a gate. */
    struct gated_tenant *gated[LIMIT_PORTS]; /* NULL until the first gate on that port. */
    struct port_tenant ports[];              /* One for each software port. */
};

struct tenant_binding {
    struct list link;
    char file_name[BINDING_FILE_NAME_SIZE];
    struct binding_file file;
    char account[LIMIT_NAME_SIZE]; /* Empty until the file or the first process has given one. */
    struct tenant *tenant;         /* NULL until the first process connects. */
};

/* The client of a connection. caller.h fills it in. */
struct caller {
    struct owner owner;
    pid_t pid;
    char user_name[LIMIT_NAME_SIZE];
    struct account *account;
    uint64_t binding_id; /* Zero unless the caller's cgroup is bound to a tenant. */
    bool is_operator;
    /*
     * The caller has no rights outside its account. Either it asked for the account, or its cgroup
     * decided the account, and then its uid may be shared with other containers.
     */
    bool is_confined;
    /* The account follows from a uid that root in the caller's container could have chosen. */
    bool can_choose_account;
};

static inline bool caller_owns(const struct caller *caller, struct owner owner, const char *account)
{
    return owner_covers(caller->owner, owner) &&
           (!caller->is_confined || strcmp(caller->account->name, account) == 0);
}

static inline bool caller_sees(const struct caller *caller, struct owner owner, const char *account)
{
    return caller->is_operator || caller_owns(caller, owner, account);
}

/* A bound tenant may span several containers, and each of them sees the tenant. */
static inline bool caller_sees_tenant(const struct caller *caller, const struct tenant *tenant)
{
    return caller_sees(caller, tenant->owner, tenant->account->name) ||
           (tenant->is_bound && tenant->run_id == caller->binding_id);
}

/* The end of a refusal that starts with "only root and the daemon's owner may". */
static inline const char *caller_operator_hint(const struct caller *caller)
{
    return caller->owner.container ? ", and from another PID namespace than the daemon's only if "
                                     "its operators-from setting allows that"
                                   : "";
}

void registry_init(struct registry *registry, struct nic *nic, struct ports *ports,
                   struct host_usage *host_usage, struct settings *settings);

/*
 * Finds or creates an account, and takes a reference. The caller holds the lock. Returns NULL if
 * memory is short.
 */
struct account *registry_get_account(struct registry *registry, const char *name);

/* Drops a reference, and frees the account with the last reference. */
void registry_put_account(struct registry *registry, struct account *account);

/*
 * Adds the caller to its bound tenant, or else to the tenant that `spec` names, creating that
 * tenant if necessary. The spec's terms apply only if the caller has the owner's uid. Returns NULL
 * if memory is short.
 */
struct tenant *registry_join(struct registry *registry, const struct caller *caller,
                             const struct tenant_spec *spec, bool starts_run);

/*
 * Frees the tenant with its last member. The member's context and gate must be closed. Takes NULL.
 */
void registry_leave(struct registry *registry, struct tenant *tenant);

/* Records that the tenant has opened a software port. */
void registry_mark_port_used(struct registry *registry, struct tenant *tenant, uint32_t port);

/* Puts a gate, whose page is mapped, under a port's governor. Returns 0 or -ENOMEM. */
int registry_add_gate(struct registry *registry, struct tenant *tenant, uint32_t port,
                      struct governed_gate *gate, struct gate_page *page, pid_t pid);

/* The caller of each function below holds the lock. */

/* Finds a tenant by `run_id`, or by name if `run_id` is zero. Returns NULL if there is none. */
struct tenant *registry_find(const struct registry *registry, const char *account, const char *name,
                             uint64_t run_id);

/* Returns NULL if there is none. */
struct tenant_binding *registry_find_binding(const struct registry *registry, uint64_t id);

/*
 * Creates the tenant of the caller's binding. The binding is the tenant's one member, and has a
 * reference to the account. Returns NULL if memory is short.
 */
struct tenant *registry_add_bound_tenant(struct registry *registry, const struct caller *caller,
                                         const struct binding_file *binding);

/* The tenant that the caller would join under that name or run. NULL if there is none. */
struct tenant *registry_find_own(const struct registry *registry, const struct caller *caller,
                                 const char *name, uint64_t run_id);

/*
 * Fills in the tenant's counters, class and number of QPs on `port`, and adds the counters to that
 * port's `total`. The caller also holds the governors' lock.
 */
void registry_count(const struct registry *registry, struct tenant *tenant, uint32_t port,
                    uint64_t now_ns, struct tenant_status *row, struct tenant_counters *total);

/* Passes the terms of the tenant and its account to the software ports, on the engine's thread. */
void registry_set_terms_on_nic(const struct registry *registry, struct tenant *tenant);

struct subject registry_subject_of(const struct tenant *tenant);

/* The terms that the file, the intent and the overrides give an account, connected or not. */
struct terms registry_account_terms(const struct registry *registry, const char *name);

/*
 * The account's own minimum, or the sum of the minimums that operators have given its tenants if
 * that sum is higher.
 */
uint64_t registry_reserved_bps(const struct registry *registry, const char *account);

/*
 * Recomputes the terms of the named account and its tenants, and pushes them to the ports. With
 * NULL, does so for every account.
 */
void registry_apply_terms(struct registry *registry, const char *name);
