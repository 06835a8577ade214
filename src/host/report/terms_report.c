#include "host/report/terms_report.h"

#include <errno.h>
#include <stdlib.h>

/* Returns NULL if the account already has a row. */
static struct terms_row *add_account(struct terms_report *report, const struct registry *registry,
                                     const char *name)
{
    struct subject subject = {0};

    for (uint32_t i = 0; i < report->count; i++) {
        if (strcmp(report->rows[i].account, name) == 0)
            return NULL;
    }

    struct terms_row *row = &report->rows[report->count++];
    memcpy(row->account, name, LIMIT_NAME_SIZE);
    memcpy(subject.account, name, LIMIT_NAME_SIZE);
    row->terms = registry_account_terms(registry, name);
    row->overridden = overrides_find(&registry->overrides, &subject)->by_operator.given;
    return row;
}

static uint32_t count_intent_accounts(const struct registry *registry)
{
    return registry->intent_table ? registry->intent_table->account_count : 0;
}

static void list_accounts(struct terms_report *report, struct registry *registry,
                          const struct caller *caller, uint32_t port)
{
    const struct rulebook *rulebook = &registry->settings->rulebook;

    list_for_each (account, &registry->accounts, struct account, link) {
        struct terms_row *row = caller->is_operator || account == caller->account
                                    ? add_account(report, registry, account->name)
                                    : NULL;

        if (row) {
            row->running = account->tenants;
            account_usage_read_quotas(registry->host_usage, &account->account_usage, port,
                                      row->held);
        }
    }
    if (!caller->is_operator)
        return;
    for (size_t i = 0; i < rulebook->count; i++) {
        if (!section_is_pattern(&rulebook->sections[i]))
            add_account(report, registry, rulebook->sections[i].name);
    }
    for (uint32_t i = 0; i < count_intent_accounts(registry); i++)
        add_account(report, registry, registry->intent_table->accounts[i].name);
    list_for_each (override, &registry->overrides, struct override, link) {
        if (*override->subject.account)
            add_account(report, registry, override->subject.account);
    }
}

static void add_tenant(struct terms_report *report, const struct subject *subject,
                       const struct override *override, const struct tenant *tenant)
{
    struct terms_row *row = &report->rows[report->count++];

    memcpy(row->account, subject->account, LIMIT_NAME_SIZE);
    memcpy(row->tenant, subject->tenant, LIMIT_NAME_SIZE);
    row->running = tenant != NULL;
    row->terms = tenant ? tenant->terms : override_tenant_terms(override, &override->by_owner);
    row->overridden = override->by_owner.given;
    if (tenant)
        row->overridden = (row->overridden | tenant->by_container.given) & ~tenant->spec_is_newer;
    row->overridden |= override->by_operator.given;
}

static void add_unused_binding(struct terms_report *report, const struct tenant_binding *binding)
{
    struct terms_row *row = &report->rows[report->count++];

    memcpy(row->account, binding->account, LIMIT_NAME_SIZE);
    memcpy(row->tenant, binding->file.tenant, LIMIT_NAME_SIZE);
    row->terms = binding->file.terms;
}

static void list_tenants(struct terms_report *report, const struct registry *registry,
                         const struct caller *caller)
{
    list_for_each (tenant, &registry->tenants, struct tenant, link) {
        struct subject subject = registry_subject_of(tenant);

        if (caller_sees_tenant(caller, tenant))
            add_tenant(report, &subject, overrides_find(&registry->overrides, &subject), tenant);
    }
    list_for_each (binding, &registry->bindings, struct tenant_binding, link) {
        if (caller->is_operator && !binding->tenant)
            add_unused_binding(report, binding);
    }
    list_for_each (override, &registry->overrides, struct override, link) {
        const struct subject *subject = &override->subject;

        if (*subject->tenant && !subject->run_id &&
            caller_sees(caller, (struct owner){.uid = override->owner}, subject->account) &&
            !registry_find(registry, subject->account, subject->tenant, 0))
            add_tenant(report, subject, override, NULL);
    }
}

static size_t length_of(const struct list *list)
{
    size_t length = 0;

    for (const struct list *each = list->next; each != list; each = each->next)
        length++;
    return length;
}

int terms_report_build(struct terms_report *report, struct registry *registry,
                       const struct caller *caller, const struct request *request,
                       struct reason *reason)
{
    uint32_t port = *request->device ? 0 : LIMIT_PORTS;

    *report = (struct terms_report){0};
    if (!memchr(request->device, 0, LIMIT_NAME_SIZE))
        return -EINVAL;
    while (port < registry->ports->count &&
           strcmp(registry->ports->all[port].description.device, request->device) != 0)
        port++;
    if (*request->device && port == registry->ports->count)
        return reason_set(reason, -ENODEV,
                          "the daemon has no device '%s'; 'fairverbs status' shows those it has",
                          request->device);

    bool of_accounts = request->type == REQUEST_LIST_ACCOUNTS;
    pthread_mutex_lock(&registry->lock);
    report->rows = calloc(
        1 + length_of(&registry->overrides) +
            (of_accounts ? length_of(&registry->accounts) + registry->settings->rulebook.count +
                               count_intent_accounts(registry)
                         : length_of(&registry->tenants) + length_of(&registry->bindings)),
        sizeof(*report->rows));
    if (report->rows && of_accounts)
        list_accounts(report, registry, caller, port);
    else if (report->rows)
        list_tenants(report, registry, caller);
    pthread_mutex_unlock(&registry->lock);
    return report->rows ? 0 : -ENOMEM;
}
