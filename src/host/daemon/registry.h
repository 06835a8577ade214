/* Who is who: accounts, by the uid of a connection, and their tenants. Any thread may call. */
#pragma once

#include <sys/types.h>

#include "host/daemon/cm_id.h"
#include "host/daemon/ports.h"

struct registry {
    struct engine *engine;
    struct ports ports;
    struct cm_exchange cm;
    pthread_mutex_t lock; /* Over both lists, and all in their elements that is not the engine's. */
    struct list accounts;
    struct list tenants; /* Oldest first. */
    uint64_t tenants_made;
    struct tenant_counters departed[LIMIT_DEVICES]; /* Of tenants that have left. */
};

struct account {
    struct list link;
    uid_t uid;
    char name[LIMIT_NAME_SIZE];
    uint32_t users;              /* Tenants and captures. */
    struct port_account ports[]; /* One for each software port. */
};

struct tenant {
    struct list link;
    uint64_t id;
    struct account *account;
    char name[LIMIT_NAME_SIZE]; /* Unique within the account. */
    uint64_t run_id;
    uint32_t members; /* Connections. */
    uint32_t weight;
    enum load_class pinned_class;
    struct tenant_limits limits;
    uint64_t used_ports;                     /* A bit for each port that it has opened or gated. */
    struct gated_tenant *gated[LIMIT_PORTS]; /* NULL until its first gate on that port. */
    struct port_tenant ports[];              /* One for each software port. */
};

void registry_init(struct registry *registry, struct engine *engine,
                   const struct settings *settings);

/* Finds or makes a user's account, and keeps it. Returns NULL if memory is short. */
struct account *registry_hold_account(struct registry *registry, uid_t uid);
void registry_release_account(struct registry *registry, struct account *account);

/* Finds or makes the tenant, and applies what the spec sets. Returns NULL if memory is short. */
struct tenant *registry_join(struct registry *registry, uid_t uid, const struct tenant_spec *spec);

/* The member's context must be closed, and its gate removed. Takes NULL. */
void registry_leave(struct registry *registry, struct tenant *tenant);

/* Adds the tenant's counters to a sum for each software port. For the engine's thread. */
void registry_add_counters(const struct registry *registry, const struct tenant *tenant,
                           struct tenant_counters sums[LIMIT_DEVICES]);

/* Records that the tenant has opened a software port. Returns whether it has a maximum rate. */
bool registry_note_open(struct registry *registry, struct tenant *tenant, uint32_t port);

/* Puts a gate, whose page is mapped, under a port's governor. Returns 0 or -ENOMEM. */
int registry_add_gate(struct registry *registry, struct tenant *tenant, uint32_t port,
                      struct gate *gate, struct gate_page *page);

/* Answers REQUEST_FAULT, for a tenant of this user's account only. Returns 0 or a negative errno.
 */
int registry_inject(struct registry *registry, uid_t uid, const struct fault_request *request,
                    struct reason *reason);
