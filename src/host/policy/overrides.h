/*
 * Overrides are the settings that `fairverbs account set`, `tenant set` and `qos` have made. An
 * override takes precedence over the configuration file until it is withdrawn; registry.h has the
 * full order. The registry's lock protects the daemon's list of overrides.
 */
#pragma once

#include <sys/types.h>

#include "abi/qos.h"
#include "abi/terms.h"
#include "base/list.h"

/*
 * What an override applies to: a device, an account, or a tenant of an account. The fields that do
 * not apply are zero.
 */
struct subject {
    char device[LIMIT_NAME_SIZE];
    char account[LIMIT_NAME_SIZE];
    char tenant[LIMIT_NAME_SIZE];
    /* As in `struct tenant_spec`. If not zero, it identifies the tenant in place of the name. */
    uint64_t run_id;
};

struct override {
    struct list link;
    struct subject subject;
    struct terms by_operator; /* The state file's "imposed". */
    struct terms by_owner;    /* The state file's "chosen". Only a tenant has an owner. */
    uid_t owner;              /* The uid of the tenant's owner. */
    struct qos_edit qos;      /* For a device. */
    bool is_from_file;        /* Read from the state file, and not changed since. */
};

/* Never returns NULL. A subject with no override gets an override that sets nothing. */
const struct override *overrides_find(const struct list *overrides, const struct subject *subject);

/*
 * Puts a copy of `*override` in the list, and returns the subject's previous override in
 * `*override`, so that a second call undoes the first. An override that sets nothing is removed
 * from the list. Returns 0 or -ENOMEM.
 */
int overrides_swap(struct list *overrides, struct override *override);

void overrides_free(struct list *overrides);

/*
 * Sums the minimums that overrides give the tenants of an account. Where both have set a minimum,
 * the operator's counts and the owner's does not.
 */
uint64_t overrides_tenant_minimums_bps(const struct list *overrides, const char *account,
                                       bool operator_only);

/*
 * Returns `own` with the operator's terms laid over it. Where both set a maximum rate, the lower
 * rate holds.
 */
struct terms override_tenant_terms(const struct override *override, const struct terms *own);

/*
 * Moves the owner's terms into the operator's, so that a process in a container cannot undo what
 * its user has set from outside.
 */
void override_merge_owner_terms(struct override *override);
