#include "host/cluster/sensitivity.h"

#include "host/cluster/cluster_keys.h"
#include "params/network.h"
#include "sysfs/real_port.h"

/* Every host hears of every change, so a tenant that pauses must not cause any. */
#define LINGER_NS (3 * SECOND)
#define MOST_GIDS 256

struct look {
    const struct ports *ports;
    struct sensitivity *sensitivity;
};

static void look_at_ports(void *argument)
{
    const struct look *look = argument;

    for (uint32_t i = look->ports->nic->port_count; i < look->ports->count; i++) {
        const struct gated_port *port = &look->ports->all[i];

        if (port->governor.census.sensitive > port->governor.has_remote_neighbour)
            look->sensitivity->until_ns[i] = clock_now_ns() + LINGER_NS;
    }
}

static json_t *read_gids(const struct port_status *description)
{
    struct real_port port = {REAL_SYSFS, .number = description->number};
    json_t *gids = json_array();

    memcpy(port.device, description->device, sizeof(port.device));
    for (uint32_t i = 0; i < MOST_GIDS; i++) {
        char name[16], text[REAL_TEXT_SIZE];
        union ibv_gid gid;

        snprintf(name, sizeof(name), "gids/%u", i);
        if (real_port_read(&port, name, text) && ip_parse(text, &gid) && gid.global.interface_id)
            json_array_append_new(gids, json_string(ip_format(&gid).text));
    }
    return gids;
}

json_t *sensitivity_announce(struct sensitivity *sensitivity, struct ports *ports)
{
    json_t *all = json_array();

    if (ports->count > ports->nic->port_count)
        engine_call(ports->nic->engine, look_at_ports, &(struct look){ports, sensitivity});
    for (uint32_t i = 0; i < ports->count; i++) {
        if (clock_now_ns() >= sensitivity->until_ns[i]) {
            json_decref(sensitivity->gids[i]);
            sensitivity->gids[i] = NULL;
        } else if (!sensitivity->gids[i]) {
            sensitivity->gids[i] = read_gids(&ports->all[i].description);
        }
        json_array_extend(all, sensitivity->gids[i]);
    }
    if (json_array_size(all))
        return json_pack("{s:i, s:o}", "version", CLUSTER_FORMAT_VERSION, "gids", all);
    json_decref(all);
    return NULL;
}

void sensitivity_clear(struct sensitivity *sensitivity)
{
    for (uint32_t i = 0; i < LIMIT_PORTS; i++)
        json_decref(sensitivity->gids[i]);
}

struct sensitivity_update {
    struct ports *ports;
    struct gid_filter sensitive;
};

static void take_news(void *argument)
{
    const struct sensitivity_update *news = argument;

    news->ports->sensitive_peers = news->sensitive;
}

void sensitivity_heed(struct ports *ports, const json_t *announcements)
{
    struct sensitivity_update news = {.ports = ports};
    json_t *announcement, *text;
    size_t i, j;

    json_array_foreach (announcements, i, announcement) {
        json_array_foreach (json_object_get(announcement, "gids"), j, text) {
            union ibv_gid gid;

            if (json_is_string(text) && ip_parse(json_string_value(text), &gid))
                gid_filter_add(&news.sensitive, &gid);
        }
    }
    engine_call(ports->nic->engine, take_news, &news);
}
