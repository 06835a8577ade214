/* Who is who: accounts and their tenants, and the terms that are in force for each. Any thread may
 * call. */
#pragma once

#include "abi/owner.h"
#include "host/identity/cgroups.h"
#include "host/policy/convert.h"
#include "host/policy/overrides.h"
#include "host/ports/ports.h"
#include "host/usage/usage.h"

struct registry {
    struct nic *nic;
    struct ports *ports;
    struct host_usage *host_usage;

    pthread_mutex_t
        lock; /* Over the rest, and all in the lists' elements that is not the engine's. */
    struct settings *settings;              /* Only its rulebook and its devices' `qos` change. */
    const struct net_table *intent_table;   /* For its accounts' terms. It may be NULL. */
    struct cgroup_examples cgroup_examples; /* Of clients that no cgroup rule took. */
    struct list overrides;
    struct list accounts;
    struct list tenants; /* Oldest first. */
    uint64_t last_account_id, last_tenant_id;
    struct tenant_counters ended_tenants[LIMIT_PORTS]; /* Of tenants that have left. */
};

struct account {
    struct list link;
    uint64_t id;
    char name[LIMIT_NAME_SIZE];
    uint32_t references; /* Connections. */
    uint32_t tenants;
    struct terms terms; /* Its minimum is raised to cover those that are imposed on its tenants. */
    struct account_usage account_usage;
    uint64_t used_ports;                               /* A bit for each that a tenant has left. */
    struct tenant_counters ended_tenants[LIMIT_PORTS]; /* What those tenants counted. */
    uint32_t cm_objects;                               /* Under the exchange's lock. */
    struct port_account ports[];                       /* One for each software port. */
};

struct tenant {
    struct list link;
    uint64_t id;
    struct account *account;
    struct owner owner;         /* Of its first process. */
    bool has_other_users;       /* Then nobody may capture its packets or inject faults. */
    char name[LIMIT_NAME_SIZE]; /* Unique within the account. */
    char requested_name[LIMIT_NAME_SIZE]; /* It differs if another tenant had that name already. */
    uint64_t run_id;
    uint32_t members;       /* Connections. */
    struct terms from_spec; /* What its processes asked for as they joined. */
    uint64_t spec_is_newer; /* A bit for each of those that came after its owner's override. */
    struct tenant_chunking chunking;
    /* By `tenant set` in its container. A stored override could reach a later tenant elsewhere. */
    struct terms by_container;
    struct terms terms;
    uint64_t used_ports;                     /* A bit for each port that it has opened or gated. */
    struct gated_tenant *gated[LIMIT_PORTS]; /* NULL until its first gate on that port. */
    struct port_tenant ports[];              /* One for each software port. */
};

/* Whoever is at the other end of a connection. */
struct caller {
    struct owner owner;
    pid_t pid;
    char user_name[LIMIT_NAME_SIZE];
    struct account *account;
    bool is_operator;
    /* To its account: by choice, or by a cgroup, whose uid may be any container's. */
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

/* Ends a refusal that starts with "only root and the daemon's owner may". */
static inline const char *caller_operator_hint(const struct caller *caller)
{
    return caller->owner.container ? ", and from another PID namespace than the daemon's only if "
                                     "its operators-from setting allows that"
                                   : "";
}

void registry_init(struct registry *registry, struct nic *nic, struct ports *ports,
                   struct host_usage *host_usage, struct settings *settings);

/* Finds or makes an account, and keeps it. The caller holds the lock. NULL if memory is short. */
struct account *registry_get_account(struct registry *registry, const char *name);
void registry_put_account(struct registry *registry, struct account *account);

/* Finds or makes the tenant, and applies what the spec sets. Returns NULL if memory is short. */
struct tenant *registry_join(struct registry *registry, const struct caller *caller,
                             const struct tenant_spec *spec, bool starts_run);

/* The member's context must be closed, and its gate removed. Takes NULL. */
void registry_leave(struct registry *registry, struct tenant *tenant);

/*
 * Fills in what the engine and the gates know of the tenant on `row->port`, and adds its part to
 * that port's `total`. For the engine's thread.
 */
void registry_describe(const struct registry *registry, struct tenant *tenant,
                       struct tenant_status *row, struct tenant_counters *total);

/* Records that the tenant has opened a software port. */
void registry_mark_port_used(struct registry *registry, struct tenant *tenant, uint32_t port);

/* Puts a gate, whose page is mapped, under a port's governor. Returns 0 or -ENOMEM. */
int registry_add_gate(struct registry *registry, struct tenant *tenant, uint32_t port,
                      struct governed_gate *gate, struct gate_page *page, pid_t pid);

/* The caller of the rest holds the lock. */

/* By its run if `run_id` is not zero, else by its name. NULL if there is none. */
struct tenant *registry_find(const struct registry *registry, const char *account, const char *name,
                             uint64_t run_id);

/* The tenant that the caller would join under that name or run. NULL if there is none. */
struct tenant *registry_find_own(const struct registry *registry, const struct caller *caller,
                                 const char *name, uint64_t run_id);

struct subject registry_subject_of(const struct tenant *tenant);

/* What the file, the intent and the overrides give an account, whether it is connected or not. */
struct terms registry_account_terms(const struct registry *registry, const char *name);

/* Its own minimum or the sum of those that are imposed on its tenants, whichever is more. */
uint64_t registry_reserved_bps(const struct registry *registry, const char *account);

/* Puts the file and the overrides into force, for the account of that name or, with NULL, for all.
 */
void registry_apply_terms(struct registry *registry, const char *name);
