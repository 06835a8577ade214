/*
 * Overrides: what `fairverbs account`, `tenant` and `qos` have set. An override takes precedence
 * over the configuration file until it is withdrawn. The state file calls them orders. The
 * registry's lock protects the list.
 */
#pragma once

#include <sys/types.h>

#include "abi/qos.h"
#include "abi/terms.h"
#include "base/list.h"

/* What an override is about: a device, or an account, or one of its tenants. The rest is zero. */
struct subject {
    char device[LIMIT_NAME_SIZE];
    char account[LIMIT_NAME_SIZE];
    char tenant[LIMIT_NAME_SIZE];
    uint64_t run_id; /* As in struct tenant_spec. With one, the tenant's name does not count. */
};

struct override {
    struct list link;
    struct subject subject;
    struct terms by_operator; /* By an operator. */
    struct terms by_owner;    /* By a tenant's owner. */
    uid_t owner;
    struct qos_edit qos;
    bool is_from_file; /* An earlier daemon stored it. */
};

/* Never returns NULL. A subject with no override gets an override that sets nothing. */
const struct override *overrides_find(const struct list *overrides, const struct subject *subject);

/* Replaces the override on that subject, and leaves the old one in `*override`. Returns 0 or
 * -ENOMEM. */
int overrides_swap(struct list *overrides, struct override *override);

void overrides_free(struct list *overrides);

/* The sum of the minimums of an account's tenants: those that are imposed, or all. */
uint64_t overrides_tenant_minimums_bps(const struct list *overrides, const char *account,
                                       bool operator_only);

/* Puts what is imposed over a tenant's `own` terms. Of two maximum rates, the lower holds. */
struct terms override_tenant_terms(const struct override *override, const struct terms *own);

/* Treats the chosen terms as imposed, so that a container cannot undo what was set outside it. */
void override_merge_owner_terms(struct override *override);
