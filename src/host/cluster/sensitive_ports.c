#include "host/cluster/sensitive_ports.h"

#include "host/cluster/cluster_keys.h"
#include "params/network.h"
#include "sysfs/real_port.h"

/* Each change wakes every host, so a port stays announced through a tenant's short pauses. */
#define LINGER_NS (3 * SECOND)
#define MAX_GIDS 256

struct port_scan {
    const struct ports *ports;
    struct sensitive_ports *sensitive_ports;
};

static void scan_ports(void *argument)
{
    const struct port_scan *scan = argument;

    for (uint32_t i = scan->ports->nic->port_count; i < scan->ports->count; i++) {
        const struct gated_port *port = &scan->ports->all[i];

        /* The census counts a remote neighbour as one sensitive tenant, which is not announced. */
        if (port->governor.tenant_counts.sensitive > port->governor.has_remote_neighbour)
            scan->sensitive_ports->until_ns[i] = clock_now_ns() + LINGER_NS;
    }
}

static json_t *read_gids(const struct port_status *description)
{
    struct real_port port = {REAL_SYSFS, .number = description->number};
    json_t *gids = json_array();

    memcpy(port.device, description->device, sizeof(port.device));
    for (uint32_t i = 0; i < MAX_GIDS; i++) {
        char name[16], text[REAL_TEXT_SIZE];
        union ibv_gid gid;

        snprintf(name, sizeof(name), "gids/%u", i);
        if (real_port_read(&port, name, text) && ip_parse(text, &gid) && gid.global.interface_id)
            json_array_append_new(gids, json_string(ip_format(&gid).text));
    }
    return gids;
}

json_t *sensitive_ports_announce(struct sensitive_ports *sensitive_ports, struct ports *ports)
{
    json_t *all = json_array();

    if (ports->count > ports->nic->port_count)
        engine_call(ports->nic->engine, scan_ports, &(struct port_scan){ports, sensitive_ports});
    for (uint32_t i = 0; i < ports->count; i++) {
        if (clock_now_ns() >= sensitive_ports->until_ns[i]) {
            json_decref(sensitive_ports->gids[i]);
            sensitive_ports->gids[i] = NULL;
        } else if (!sensitive_ports->gids[i]) {
            sensitive_ports->gids[i] = read_gids(&ports->all[i].description);
        }
        json_array_extend(all, sensitive_ports->gids[i]);
    }
    if (json_array_size(all))
        return json_pack("{s:i, s:o}", "version", CLUSTER_FORMAT_VERSION, "gids", all);
    json_decref(all);
    return NULL;
}

void sensitive_ports_clear(struct sensitive_ports *sensitive_ports)
{
    for (uint32_t i = 0; i < LIMIT_PORTS; i++)
        json_decref(sensitive_ports->gids[i]);
}

struct remote_gids_update {
    struct ports *ports;
    struct gid_filter sensitive;
};

static void store_remote_gids(void *argument)
{
    const struct remote_gids_update *update = argument;

    update->ports->sensitive_peers = update->sensitive;
}

void sensitive_ports_set_remote(struct ports *ports, const json_t *announcements)
{
    struct remote_gids_update update = {.ports = ports};
    json_t *announcement, *text;
    size_t i, j;

    json_array_foreach (announcements, i, announcement) {
        json_array_foreach (json_object_get(announcement, "gids"), j, text) {
            union ibv_gid gid;

            if (json_is_string(text) && ip_parse(json_string_value(text), &gid))
                gid_filter_add(&update.sensitive, &gid);
        }
    }
    engine_call(ports->nic->engine, store_remote_gids, &update);
}
