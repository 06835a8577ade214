#include "host/daemon/orders.h"

#include <errno.h>
#include <stdlib.h>

static bool subject_equals(const struct subject *a, const struct subject *b)
{
    return a->run_id == b->run_id && strcmp(a->account, b->account) == 0 &&
           (a->run_id || strcmp(a->tenant, b->tenant) == 0) && strcmp(a->device, b->device) == 0;
}

static struct order *find(const struct list *orders, const struct subject *subject)
{
    list_for_each (order, orders, struct order, link) {
        if (subject_equals(&order->subject, subject))
            return order;
    }
    return NULL;
}

const struct order *orders_find(const struct list *orders, const struct subject *subject)
{
    static const struct order silence;
    const struct order *order = find(orders, subject);

    return order ? order : &silence;
}

int orders_exchange(struct list *orders, struct order *order)
{
    struct order *former = find(orders, &order->subject);

    if (order->imposed.given || order->chosen.given || order->qos.given) {
        struct order *kept = malloc(sizeof(*kept));

        if (!kept)
            return -ENOMEM;
        *kept = *order;
        list_append(orders, &kept->link);
    }
    if (former)
        list_remove(&former->link);
    *order = former ? *former : (struct order){.subject = order->subject};
    free(former);
    return 0;
}

void orders_free(struct list *orders)
{
    list_for_each (order, orders, struct order, link)
        free(order);
    list_init(orders);
}

uint64_t orders_tenant_minimums_bps(const struct list *orders, const char *account,
                                    bool only_imposed)
{
    uint64_t total_bps = 0;

    list_for_each (order, orders, struct order, link) {
        bool is_imposed = only_imposed || terms_give(&order->imposed, TERM_MIN_RATE);

        if (*order->subject.tenant && strcmp(order->subject.account, account) == 0)
            total_bps += (is_imposed ? &order->imposed : &order->chosen)->values[TERM_MIN_RATE];
    }
    return total_bps;
}

struct terms order_tenant_terms(const struct order *order, const struct terms *own)
{
    struct terms terms = *own;

    terms_overlay(&terms, &order->imposed);
    for (enum term term = 0; term < TENANT_TERM_COUNT; term++) {
        if (term_is_cap(term))
            terms.values[term] = stricter(terms.values[term], own->values[term]);
    }
    return terms;
}
