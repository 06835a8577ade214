#include "tools/datapath/switch.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "abi/limits.h"
#include "tools/datapath/firewall.h"
#include "tools/datapath/plan.h"
#include "tools/datapath/shaper.h"

#define MAC_GROUP_BIT 1
#define MAC_LOCAL_BIT 2
#define MAX_PORT_NUMBER 999999999 /* A device's name has at most 15 characters. */

struct switch_port {
    struct list link;
    char id[LIMIT_NAME_SIZE];
    struct port port;
};

struct kernel_switch *switch_create(struct reason *reason)
{
    struct kernel_switch *created = calloc(1, sizeof(*created));
    uint8_t mac[6];

    if (!created) {
        reason_set(reason, 0, "out of memory");
        return NULL;
    }
    if ((created->netns = namespace_create(reason)) < 0) {
        free(created);
        return NULL;
    }
    arc4random_buf(mac, sizeof(mac));
    mac[0] = (mac[0] & ~MAC_GROUP_BIT) | MAC_LOCAL_BIT;
    created->mac = filter_format_mac(mac);
    created->failures = json_object();
    list_init(&created->ports);
    return created;
}

static void remove_port(struct switch_port *entry)
{
    port_close(&entry->port);
    list_remove(&entry->link);
    free(entry);
}

/* The kernel destroys a namespace later, and a new switch needs the VXLAN identifiers at once. */
void switch_destroy(struct kernel_switch *kernel_switch)
{
    struct script script;
    const char *vni;
    json_t *tunnels;

    if (!kernel_switch)
        return;
    script = script_begin(SCRIPT_IP, kernel_switch->netns);
    json_object_foreach (json_object_get(kernel_switch->plan, "networks"), vni, tunnels)
        script_add(&script, "link delete vxlan%s", vni);
    script_run(&script, NULL, &(struct reason){0});
    list_for_each (entry, &kernel_switch->ports, struct switch_port, link)
        remove_port(entry);
    close(kernel_switch->netns);
    json_decref(kernel_switch->plan);
    json_decref(kernel_switch->failures);
    free(kernel_switch);
}

/* A VXLAN device keeps its socket in the namespace from which the device is created. */
static int create_vxlan_devices(const struct kernel_switch *kernel_switch, const json_t *plan,
                                struct reason *reason)
{
    struct script script = script_begin(SCRIPT_IP, NAMESPACE_HOST);
    const json_t *underlay = json_object_get(plan, "underlay");
    const json_t *old = json_object_get(kernel_switch->plan, "networks");
    const char *vni;
    json_t *tunnels;

    script.other_netns = kernel_switch->netns;
    json_object_foreach (json_object_get(plan, "networks"), vni, tunnels) {
        if (!json_object_get(old, vni))
            script_add(&script,
                       "link add vxlan%s netns " SCRIPT_OTHER_NETNS " address %s mtu %d type "
                       "vxlan id %s local %s dstport %lld srcport %d %d nolearning udpcsum",
                       vni, kernel_switch->mac.text, PORT_SWITCH_MTU_BYTES, vni,
                       text_at_or(underlay, "host", ""), integer_at(underlay, "port"),
                       FIREWALL_FIRST_SOURCE_PORT, FIREWALL_LAST_SOURCE_PORT);
    }

    int error = script_run(&script, NULL, reason);
    if (error)
        return error;
    script = script_begin(SCRIPT_IP, kernel_switch->netns);
    json_object_foreach (json_object_get(plan, "networks"), vni, tunnels) {
        if (!json_object_get(old, vni))
            port_bring_up(&script, "vxlan%s", vni);
    }
    return script_run(&script, NULL, reason);
}

static int delete_vxlan_devices(const struct kernel_switch *kernel_switch, const json_t *plan,
                                struct reason *reason)
{
    struct script script = script_begin(SCRIPT_IP, kernel_switch->netns);
    const char *vni;
    json_t *tunnels;

    json_object_foreach (json_object_get(kernel_switch->plan, "networks"), vni, tunnels) {
        if (!json_object_get(json_object_get(plan, "networks"), vni))
            script_add(&script, "link delete vxlan%s", vni);
    }
    return script_run(&script, NULL, reason);
}

/* Tells each VXLAN device which host has which switch. The kernel loops this host's frames back. */
static int update_tunnels(const struct kernel_switch *kernel_switch, const json_t *plan,
                          struct reason *reason)
{
    struct script script = script_begin(SCRIPT_BRIDGE, kernel_switch->netns);
    const char *vni, *mac;
    json_t *tunnels, *host;

    json_object_foreach (json_object_get(plan, "networks"), vni, tunnels) {
        json_t *old = json_object_get(json_object_get(kernel_switch->plan, "networks"), vni);

        json_object_foreach (old, mac, host) {
            if (!json_object_get(tunnels, mac))
                script_add(&script, "fdb delete %s dev vxlan%s", mac, vni);
        }
        json_object_foreach (tunnels, mac, host) {
            if (!json_equal(json_object_get(old, mac), host))
                script_add(&script, "fdb replace %s dev vxlan%s dst %s", mac, vni,
                           json_string_value(host));
        }
    }
    return script_run(&script, NULL, reason);
}

static struct switch_port *find_port(const struct kernel_switch *kernel_switch, const char *id)
{
    list_for_each (entry, &kernel_switch->ports, struct switch_port, link) {
        if (strcmp(entry->id, id) == 0)
            return entry;
    }
    return NULL;
}

static int apply_port(struct kernel_switch *kernel_switch, int socket, const char *id,
                      json_t *endpoint, uint64_t rate_bps, struct reason *reason)
{
    struct switch_port *entry = find_port(kernel_switch, id);

    if (!entry) {
        int netns = plan_open_netns(socket, id, reason);

        if (netns < 0)
            return netns;
        if (!(entry = calloc(1, sizeof(*entry)))) {
            close(netns);
            return reason_set(reason, -ENOMEM, "out of memory");
        }
        snprintf(entry->id, sizeof(entry->id), "%s", id);
        entry->port =
            (struct port){kernel_switch->next_number++ % MAX_PORT_NUMBER, kernel_switch->netns,
                          netns, .switch_mac = kernel_switch->mac.text};
        list_append(&kernel_switch->ports, &entry->link);
    }

    int error = port_apply(&entry->port, endpoint, rate_bps, reason);
    if (error)
        remove_port(entry);
    return error;
}

static void apply_ports(struct kernel_switch *kernel_switch, int socket, json_t *endpoints,
                        const json_t *rates)
{
    struct reason reason;
    const char *id;
    json_t *endpoint;

    list_for_each (entry, &kernel_switch->ports, struct switch_port, link) {
        if (!json_object_get(endpoints, entry->id))
            remove_port(entry);
    }
    json_object_foreach (endpoints, id, endpoint) {
        if (json_object_get(kernel_switch->failures, id))
            continue;

        int error = apply_port(kernel_switch, socket, id, endpoint, integer_at(rates, id), &reason);
        /* With -ENOENT the endpoint has been detached, and the next plan will say so. */
        if (error && error != -ENOENT)
            json_object_set_new(
                kernel_switch->failures, id,
                json_sprintf("endpoint %s: %s", text_at_or(endpoint, "name", "?"), reason.text));
    }
}

int switch_apply(struct kernel_switch *kernel_switch, int socket, json_t *plan, const json_t *rates,
                 struct reason *reason)
{
    bool is_new = plan != kernel_switch->plan;
    int error = is_new ? create_vxlan_devices(kernel_switch, plan, reason) : 0;

    if (error || (is_new && (error = update_tunnels(kernel_switch, plan, reason))))
        return error;
    apply_ports(kernel_switch, socket, json_object_get(plan, "endpoints"), rates);
    if (!is_new || (error = delete_vxlan_devices(kernel_switch, plan, reason)))
        return error;
    json_decref(kernel_switch->plan);
    kernel_switch->plan = json_incref(plan);
    return 0;
}

json_t *switch_take_sent(struct kernel_switch *kernel_switch)
{
    const struct list *ports = &kernel_switch->ports;
    json_t *counters = list_is_empty(ports) ? NULL : shaper_read_counters(kernel_switch->netns);
    json_t *sent = json_object();

    list_for_each (entry, ports, struct switch_port, link) {
        json_t *amounts = shaper_take_sent(&entry->port, counters);

        if (amounts)
            json_object_set_new(sent, entry->id, amounts);
    }
    json_decref(counters);
    return sent;
}
