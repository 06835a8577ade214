#include "tools/control/status_memory.h"

#include <stdio.h>

#include "base/units.h"
#include "tools/common/columns.h"

struct cause_name {
    const char *key, *text;
};

#define X(constant, name, text) {#name, text},
static const struct cause_name unmapped_causes[] = {UNMAPPED_CAUSES(X)};
static const struct cause_name staging_causes[] = {STAGING_CAUSES(X)};
#undef X

static struct units_text format_size(uint64_t size_bytes)
{
    return units_format_size((double)size_bytes);
}

static uint64_t sum(const uint64_t *sizes, size_t count)
{
    uint64_t total = 0;

    while (count--)
        total += sizes[count];
    return total;
}

static uint64_t staged_bytes(const struct tenant_status *tenant)
{
    return sum(tenant->staged_bytes, STAGING_CAUSE_COUNT);
}

static uint64_t kernel_copy_bytes(const struct tenant_status *tenant)
{
    return sum(tenant->unmapped_bytes, UNMAPPED_CAUSE_COUNT) - staged_bytes(tenant);
}

static void print_causes(const struct tenant_status *tenant, const char *path,
                         const uint64_t *sizes, const struct cause_name *causes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (sizes[i])
            printf("  %s: %s %s: %s\n", tenant->name, format_size(sizes[i]).text, path,
                   causes[i].text);
    }
}

int status_memory_print(const struct status *status, uint32_t port)
{
    const struct tenant_status *end = status->tenants + status->header.tenant_count;
    struct columns columns = {.alignment = "lrrr"};

    for (const struct tenant_status *tenant = status->tenants; tenant < end; tenant++) {
        if (tenant->port != port || !tenant->registered_bytes)
            continue;
        if (columns.count == 0) {
            putchar('\n');
            columns_add(&columns, "  MEMORY OF\tMAPPED\tKERNEL COPY\tSTAGED");
        }
        columns_add(
            &columns, "  %s\t%s\t%s\t%s", tenant->name, format_size(tenant->moved_bytes).text,
            format_size(kernel_copy_bytes(tenant)).text, format_size(staged_bytes(tenant)).text);
    }

    int error = columns_print(&columns);
    for (const struct tenant_status *tenant = status->tenants; tenant < end; tenant++) {
        if (tenant->port != port)
            continue;
        print_causes(tenant, "not mapped", tenant->unmapped_bytes, unmapped_causes,
                     UNMAPPED_CAUSE_COUNT);
        print_causes(tenant, "staged", tenant->staged_bytes, staging_causes, STAGING_CAUSE_COUNT);
    }
    return error;
}

static json_t *causes_to_json(const uint64_t *sizes, const struct cause_name *causes, size_t count)
{
    json_t *object = json_object();
    char key[64];

    for (size_t i = 0; i < count; i++) {
        snprintf(key, sizeof(key), "%s_bytes", causes[i].key);
        json_object_set_new(object, key, json_integer((json_int_t)sizes[i]));
    }
    return object;
}

json_t *status_memory_to_json(const struct tenant_status *tenant)
{
    return json_pack("{s:I, s:I, s:I, s:o, s:o}", "mapped_bytes", (json_int_t)tenant->moved_bytes,
                     "kernel_copy_bytes", (json_int_t)kernel_copy_bytes(tenant), "staged_bytes",
                     (json_int_t)staged_bytes(tenant), "why_not_mapped",
                     causes_to_json(tenant->unmapped_bytes, unmapped_causes, UNMAPPED_CAUSE_COUNT),
                     "why_staged",
                     causes_to_json(tenant->staged_bytes, staging_causes, STAGING_CAUSE_COUNT));
}
