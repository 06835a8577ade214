/* What has been set by command. It stands over the configuration file until it is withdrawn. */
#pragma once

#include <sys/types.h>

#include "abi/qos.h"
#include "base/list.h"

/* What an order is about: a device, or an account, or one of its tenants. The rest is zero. */
struct subject {
    char device[LIMIT_NAME_SIZE];
    char account[LIMIT_NAME_SIZE];
    char tenant[LIMIT_NAME_SIZE];
    uint64_t run_id; /* As in struct tenant_spec. With one, the tenant's name does not count. */
};

struct order {
    struct list link;
    struct subject subject;
    struct terms imposed; /* By an operator. */
    struct terms chosen;  /* By a tenant's owner. */
    uid_t owner;
    struct qos_edit qos;
    bool is_from_file; /* An earlier daemon stored it. */
};

/* Never NULL: where there is no order, it gives one that sets nothing. */
const struct order *orders_find(const struct list *orders, const struct subject *subject);

/* Replaces the order on that subject, and leaves the old one in `*order`. Returns 0 or -ENOMEM. */
int orders_exchange(struct list *orders, struct order *order);

void orders_free(struct list *orders);

/* The sum of the minimums of an account's tenants: those that are imposed, or all. */
uint64_t orders_tenant_minimums_bps(const struct list *orders, const char *account,
                                    bool only_imposed);

/* Puts what is imposed over a tenant's `own` terms. Of two maximum rates, the lower holds. */
struct terms order_tenant_terms(const struct order *order, const struct terms *own);
