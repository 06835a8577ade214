#include "tools/inspect/port_counters.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/os/ethtool.h"
#include "sysfs/sysfs.h"

static void set_counter(json_t *groups, const char *group, const char *name, uint64_t value)
{
    json_object_set_new(json_object_get(groups, group), name,
                        json_integer((json_int_t)(value & INT64_MAX)));
}

static void add_folder(json_t *groups, const struct real_port *port, const char *folder)
{
    char path[PATH_MAX];
    struct dirent **entries;
    uint64_t value;

    real_port_path(port, folder, path);

    int count = scandir(path, &entries, NULL, versionsort);
    if (count < 0)
        return;
    for (int i = 0; i < count; i++) {
        snprintf(path, sizeof(path), "%s/%s", folder, entries[i]->d_name);
        /* "lifespan" is a setting, not a counter: the time for which the kernel caches values. */
        if (strcmp(entries[i]->d_name, "lifespan") != 0 && real_port_read_count(port, path, &value))
            set_counter(groups, folder, entries[i]->d_name, value);
        free(entries[i]);
    }
    free(entries);
}

json_t *port_counters_of_real(const struct real_port *port)
{
    json_t *groups = json_pack("{s:{}, s:{}, s:{}}", "counters", "hw_counters", "ethtool");
    struct ethtool_counters ethtool = {0};

    add_folder(groups, port, "counters");
    add_folder(groups, port, "hw_counters");
    if (*port->interface && ethtool_read(port->interface, &ethtool) == 0) {
        for (uint32_t i = 0; i < ethtool.count; i++)
            set_counter(groups, "ethtool", ethtool.all[i].name, ethtool.all[i].value);
        free(ethtool.all);
    }
    return groups;
}

json_t *port_counters_of_software(const struct status *status, uint32_t port)
{
    json_t *groups = json_pack("{s:{}, s:{}, s:{}, s:{}, s:{}}", "counters", "hw_counters",
                               "tenants", "link", "engine");
    const struct tenant_counters *totals = &status->totals[port];
    const struct link_counters *link = &status->links[port].counters;

    for (size_t i = 0; i < ARRAY_SIZE(sysfs_counters); i++) {
        const struct sysfs_counter *each = &sysfs_counters[i];

        set_counter(groups, each->folder, each->name, sysfs_counter_value(each, totals));
    }
    set_counter(groups, "counters", "port_xmit_packets", link->sent_packets);
    set_counter(groups, "counters", "port_rcv_packets", link->received_packets);
    set_counter(groups, "counters", "port_xmit_discards", link->unsent_packets);
    set_counter(groups, "counters", "port_rcv_errors", link->malformed_packets);
    set_counter(groups, "hw_counters", "rx_icrc_encapsulated", link->corrupt_packets);
#define X(name, help) set_counter(groups, "tenants", #name, totals->name);
    TENANT_COUNTERS(X)
#undef X
#define X(name, help) set_counter(groups, "link", #name, link->name);
    LINK_COUNTERS(X)
#undef X
#define X(name, help) set_counter(groups, "engine", #name, status->header.engine.name);
    ENGINE_COUNTERS(X)
#undef X
    return groups;
}

uint64_t port_counters_delta(const json_t *before, const json_t *now, const char *group,
                             const char *name)
{
    const json_t *earlier = json_object_get(json_object_get(before, group), name);
    json_int_t delta = json_integer_value(json_object_get(json_object_get(now, group), name)) -
                       json_integer_value(earlier);

    return earlier && delta > 0 ? delta : 0;
}
