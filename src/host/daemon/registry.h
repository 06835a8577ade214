/* Who is who: accounts, by the uid of a connection, and their tenants. Any thread may call. */
#pragma once

#include <sys/types.h>

#include "host/nic/engine.h"

struct registry {
    struct engine *engine;
    pthread_mutex_t lock; /* Over both lists, and their elements' names and counts. */
    struct list accounts;
    struct list tenants; /* Oldest first. */
    uint64_t tenants_made;
};

struct account {
    struct list link;
    uid_t uid;
    char name[LIMIT_NAME_SIZE];
    uint32_t tenants;
    struct fair_node shares[]; /* One for each port. */
};

struct tenant {
    struct list link;
    uint64_t id;
    struct account *account;
    char name[LIMIT_NAME_SIZE]; /* Unique within the account. */
    uint64_t run_id;
    uint32_t members;              /* Connections. */
    _Atomic uint32_t opened_ports; /* A bit for each port that it has ever opened. */
    struct port_tenant ports[];
};

void registry_init(struct registry *registry, struct engine *engine);

/* Finds or makes the tenant, and applies what the spec sets. Returns NULL if memory is short. */
struct tenant *registry_join(struct registry *registry, uid_t uid, const struct tenant_spec *spec);

/* The member's contexts must be closed. Takes NULL. */
void registry_leave(struct registry *registry, struct tenant *tenant);

/*
 * Reads, at one instant, every tenant that `uid` may see: all for root and the daemon's owner,
 * otherwise its own. Sets the header's time and tenant count. The caller frees the result, which is
 * NULL if memory is short.
 */
struct tenant_status *registry_read(struct registry *registry, uid_t uid,
                                    struct status_header *header);
