#include "host/cluster/sensitive_ports.h"

#include "host/cluster/cluster_keys.h"
#include "params/network.h"
#include "sysfs/real_port.h"

/* Each change wakes every host, so a port stays announced through a tenant's short pauses. */
#define LINGER_NS (3 * SECOND)
#define MAX_GIDS 256

static void scan_ports(struct sensitive_ports *sensitive_ports, struct ports *ports)
{
    pthread_mutex_lock(&ports->governors.lock);
    for (uint32_t i = ports->nic->port_count; i < ports->count; i++) {
        const struct governor *governor = &ports->all[i].governor;

        /* The census counts a remote neighbour as one sensitive tenant, which is not announced. */
        if (governor->tenant_counts.sensitive > governor->has_remote_neighbour)
            sensitive_ports->until_ns[i] = clock_now_ns() + LINGER_NS;
    }
    pthread_mutex_unlock(&ports->governors.lock);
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

    scan_ports(sensitive_ports, ports);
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

void sensitive_ports_set_remote(struct ports *ports, const json_t *announcements)
{
    struct gid_filter sensitive = {0};
    json_t *announcement, *text;
    size_t i, j;

    json_array_foreach (announcements, i, announcement) {
        json_array_foreach (json_object_get(announcement, "gids"), j, text) {
            union ibv_gid gid;

            if (json_is_string(text) && ip_parse(json_string_value(text), &gid))
                gid_filter_add(&sensitive, &gid);
        }
    }
    pthread_mutex_lock(&ports->governors.lock);
    ports->sensitive_peers = sensitive;
    pthread_mutex_unlock(&ports->governors.lock);
}
