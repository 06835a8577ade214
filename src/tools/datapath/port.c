#include "tools/datapath/port.h"

#include <errno.h>
#include <linux/ip.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdarg.h>
#include <unistd.h>

#include "tools/datapath/filter.h"
#include "tools/datapath/shaper.h"
#include "tools/netlink/netlink.h"

/* A namespace may have several endpoints, so the name has the index of the tap device. */
#define TENANT_DEVICE "fast%u"
#define LOOSE_REVERSE_PATH 2

static uint32_t tap_of(const json_t *endpoint)
{
    return integer_at(endpoint, "tap");
}

/* Packets arrive on the tap device, and the route back to their source is another device's. */
static int loosen_reverse_path_filter(const struct port *port, uint32_t tap, struct reason *reason)
{
    struct netlink_buffer buffer;
    struct nlmsghdr *request = netlink_begin(&buffer, RTM_NEWLINK);
    struct ifinfomsg *link = mnl_nlmsg_put_extra_header(request, sizeof(*link));
    struct nlattr *families = mnl_attr_nest_start(request, IFLA_AF_SPEC);
    struct nlattr *ipv4 = mnl_attr_nest_start(request, AF_INET);
    struct nlattr *settings = mnl_attr_nest_start(request, IFLA_INET_CONF);

    link->ifi_index = (int)tap;
    mnl_attr_put_u32(request, IPV4_DEVCONF_RP_FILTER, LOOSE_REVERSE_PATH);
    mnl_attr_nest_end(request, settings);
    mnl_attr_nest_end(request, ipv4);
    mnl_attr_nest_end(request, families);

    int error = namespace_enter(port->netns, reason);
    if (!error)
        error = netlink_call(NETLINK_ROUTE, request, reason);
    namespace_leave();
    return error;
}

void port_bring_up(struct script *script, const char *device_format, ...)
{
    char device[IF_NAMESIZE];
    va_list arguments;

    va_start(arguments, device_format);
    vsnprintf(device, sizeof(device), device_format, arguments);
    va_end(arguments);
    if (access("/proc/sys/net/ipv6", F_OK) == 0)
        script_add(script, "link set %s addrgenmode none", device);
    script_add(script, "link set %s up", device);
}

static void delete_device(int netns, const char *name)
{
    struct script script = script_begin(SCRIPT_IP, netns);

    script_add(&script, "link delete %s", name);
    script_run(&script, NULL, &(struct reason){0});
}

/* Programs see every packet arrive on the interface that has their address. */
static int redirect_to_tap(const struct port *port, uint32_t tap, struct reason *reason)
{
    struct script script = script_begin(SCRIPT_TC, port->netns);

    script_add(&script, "qdisc add dev " TENANT_DEVICE " clsact", tap);
    script_add(&script,
               "filter add dev " TENANT_DEVICE " ingress pref 1 u32 match ether src %s "
               "action mirred egress redirect dev if%u",
               tap, PORT_RETURNED_MAC, tap);
    script_add(&script,
               "filter add dev " TENANT_DEVICE " ingress pref 1 u32 match u32 0 0 "
               "action mirred ingress redirect dev if%u",
               tap, tap);
    return script_run(&script, NULL, reason);
}

static int create_devices(const struct port *port, const json_t *endpoint, struct reason *reason)
{
    struct script script = script_begin(SCRIPT_IP, port->switch_netns);
    uint32_t number = port->number;
    char name[IF_NAMESIZE];

    snprintf(name, sizeof(name), TENANT_DEVICE, tap_of(endpoint));
    /* The kernel takes a moment to destroy the devices of a helper that has died. */
    delete_device(port->netns, name);
    script.other_netns = port->netns;
    script_add(&script,
               "link add " PORT_DEVICE " mtu %d type veth peer name " TENANT_DEVICE
               " address %s netns " SCRIPT_OTHER_NETNS,
               number, PORT_SWITCH_MTU_BYTES, tap_of(endpoint),
               filter_mac_of(text_at(endpoint, "address")).text);
    script_add(&script,
               "link add " PORT_SHAPER_DEVICE " mtu %d type veth peer name " PORT_SHAPED_DEVICE
               " mtu %d",
               number, PORT_SWITCH_MTU_BYTES, number, PORT_SWITCH_MTU_BYTES);
    port_bring_up(&script, PORT_DEVICE, number);
    port_bring_up(&script, PORT_SHAPER_DEVICE, number);
    port_bring_up(&script, PORT_SHAPED_DEVICE, number);

    int error = script_run(&script, NULL, reason);
    if (error || (error = shaper_create(port, reason)) ||
        (error = loosen_reverse_path_filter(port, tap_of(endpoint), reason)))
        return error;
    return redirect_to_tap(port, tap_of(endpoint), reason);
}

/* The metric keeps apart the routes of two endpoints of one namespace to the same address. */
static void add_route(struct script *script, const char *verb, const char *address,
                      const json_t *endpoint)
{
    script_add(script, "route %s %s dev " TENANT_DEVICE " metric %u src %s", verb, address,
               tap_of(endpoint), tap_of(endpoint), text_at_or(endpoint, "address", ""));
}

static int steer(const struct port *port, const json_t *endpoint, struct reason *reason)
{
    struct script script = script_begin(SCRIPT_IP, port->netns);
    json_t *peers = json_object_get(endpoint, "peers"), *peer;
    const char *address;

    script_add(&script, "link set " TENANT_DEVICE " arp off multicast off mtu %lld",
               tap_of(endpoint), integer_at(endpoint, "mtu"));
    port_bring_up(&script, TENANT_DEVICE, tap_of(endpoint));
    /* Replacing a route first means that its removal cannot fail for lack of the route. */
    json_object_foreach (json_object_get(port->endpoint, "peers"), address, peer) {
        if (!json_object_get(peers, address)) {
            add_route(&script, "replace", address, endpoint);
            add_route(&script, "delete", address, endpoint);
        }
    }
    json_object_foreach (peers, address, peer)
        add_route(&script, "replace", address, endpoint);
    return script_run(&script, NULL, reason);
}

int port_apply(struct port *port, json_t *endpoint, uint64_t rate_bps, struct reason *reason)
{
    bool is_changed = !json_equal(port->endpoint, endpoint);
    bool is_rewired = !port->rate_bps != !rate_bps;
    int error = port->endpoint ? 0 : create_devices(port, endpoint, reason);

    if (error || (error = shaper_set_rate(port, rate_bps, reason)))
        return error;
    if ((is_changed || is_rewired) && (error = filter_install(port, endpoint, reason)))
        return error;
    if (!is_changed || (error = steer(port, endpoint, reason)))
        return error;
    json_decref(port->endpoint);
    port->endpoint = json_incref(endpoint);
    return 0;
}

void port_close(struct port *port)
{
    char name[32];

    filter_remove(port);
    snprintf(name, sizeof(name), PORT_DEVICE, port->number);
    delete_device(port->switch_netns, name);
    snprintf(name, sizeof(name), PORT_SHAPER_DEVICE, port->number);
    delete_device(port->switch_netns, name);
    close(port->netns);
    json_decref(port->endpoint);
}
