#include "host/nic/control/links.h"

#include <errno.h>

#include "host/nic/link/link.h"
#include "params/network.h"

static int find_or_open(struct port *port, const struct peer_list *allowed, struct reason *reason)
{
    const struct udp_address *address = &port->description.address;
    struct nic *nic = port->nic;

    for (uint32_t i = 0; i < nic->link_count; i++) {
        const struct udp_address *taken = &nic->links[i]->socket.address;

        if (gid_equals(&taken->ip, &address->ip) && taken->scope == address->scope &&
            taken->port == address->port) {
            port->link = nic->links[i];
            return 0;
        }
    }
    port->link = link_open(&nic->overlay, address, allowed, reason);
    if (!port->link)
        return -EADDRNOTAVAIL;
    nic->links[nic->link_count++] = port->link;
    return engine_watch_socket(nic->engine, port->link->socket.fd, reason);
}

int links_attach(struct port *port, const struct peer_list *allowed, struct reason *reason)
{
    struct device_description *device = &port->description;

    if (!device->address.port)
        return 0;

    int error = find_or_open(port, allowed, reason);
    if (error)
        return error;

    int mtu = link_find_mtu(port->link, 0, device->interface);
    if (mtu < 0)
        return reason_set(
            reason, mtu, "cannot use the interface of %s: %s", ip_format(&device->address.ip).text,
            mtu == -EMSGSIZE ? "its MTU is too small for any packet" : strerror(-mtu));
    device->traits.mtu_bytes = min_u64(port->largest_mtu_bytes, mtu);
    return 0;
}

void links_close(struct nic *nic)
{
    for (uint32_t i = 0; i < nic->link_count; i++)
        link_close(nic->links[i]);
}

struct description_call {
    struct port *port;
    int mtu;
    struct device_description *device;
};

static void describe_on_engine(void *argument)
{
    const struct description_call *call = argument;
    struct port *port = call->port;

    if (call->mtu > 0)
        port->description.traits.mtu_bytes = min_u64(port->largest_mtu_bytes, call->mtu);
    *call->device = port->description;
}

void links_describe_device(struct port *port, struct device_description *device)
{
    char interface[IF_NAMESIZE];

    if (port->link)
        engine_call(
            port->engine, describe_on_engine,
            &(struct description_call){port, link_find_mtu(port->link, 0, interface), device});
    else
        *device = port->description;
}

void links_report(const struct nic *nic, struct link_status reports[LIMIT_DEVICES])
{
    memset(reports, 0, LIMIT_DEVICES * sizeof(*reports));
    for (uint32_t i = 0; i < nic->port_count; i++) {
        const struct port *port = &nic->ports[i];
        const struct link *link = port->link;
        struct link_counters *counters = &reports[i].counters;

        reports[i].address = port->description.address;
        reports[i].mtu_bytes =
            __atomic_load_n(&port->description.traits.mtu_bytes, __ATOMIC_RELAXED);
        if (!link)
            continue;
        load_words(counters, &link->counters, sizeof(*counters));
        counters->malformed_packets += link->malformed_management;
        counters->stray_packets += link->stray_management;
        counters->missed_packets = udp_dropped_packets(&link->socket);
        if (link->tunnel_socket.fd >= 0)
            counters->missed_packets += udp_dropped_packets(&link->tunnel_socket);
    }
}
