#include "tools/datapath/uplink.h"

#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <stdlib.h>
#include <unistd.h>

#include "abi/limits.h"
#include "params/network.h"
#include "tools/datapath/script.h"
#include "tools/netns/relay_start.h"

#define INSIDE "inside"
#define OUTSIDE "outside"

/* Each json_t describes what is in force, and is NULL while that part is not set up. */
struct uplink {
    struct list link;
    char router[LIMIT_NAME_SIZE];
    int netns;
    json_t *filter, *routes, *outside;
};

/* What one uplink is to be, according to the plan and to the host's interfaces. */
struct uplink_goal {
    const json_t *nat, *plan;
    const struct ifaddrs *interfaces;
    struct subnet address;
};

void uplinks_init(struct uplinks *uplinks)
{
    *uplinks = (struct uplinks){0};
    list_init(&uplinks->all);
}

static void record(json_t **in_force, json_t *value)
{
    json_decref(*in_force);
    *in_force = value;
}

static bool has_device(const struct uplink *uplink, const char *name)
{
    bool is_there = !namespace_enter(uplink->netns, &(struct reason){0}) && if_nametoindex(name);

    namespace_leave();
    return is_there;
}

static void remove_outside(struct uplink *uplink)
{
    struct script script = script_begin(SCRIPT_IP, uplink->netns);

    if (has_device(uplink, OUTSIDE))
        script_add(&script, "link delete " OUTSIDE);
    script_run(&script, NULL, &(struct reason){0});
    record(&uplink->outside, NULL);
}

/* The relay holds the namespace for a moment longer, so the address is withdrawn explicitly. */
static void destroy(struct uplink *uplink)
{
    remove_outside(uplink);
    close(uplink->netns);
    json_decref(uplink->filter);
    json_decref(uplink->routes);
    list_remove(&uplink->link);
    free(uplink);
}

/* A new namespace may inherit the host's settings. */
static int set_parameters(int netns, struct reason *reason)
{
    static const char *const parameters[][2] = {
        {"ipv4/ip_forward", "1"},
        {"ipv4/conf/all/accept_source_route", "0"},
        {"ipv4/conf/all/proxy_arp", "0"},
        {"ipv4/conf/default/proxy_arp", "0"},
        {"ipv4/conf/all/accept_redirects", "0"},
        /* The switch must learn at once that the address has moved to this host. */
        {"ipv4/conf/all/arp_notify", "1"},
        {"ipv6/conf/default/ndisc_notify", "1"},
        {"ipv6/conf/default/accept_dad", "0"},
        {"ipv6/conf/all/forwarding", "1"},
    };
    int error = namespace_enter(netns, reason);

    for (size_t i = 0; !error && i < ARRAY_SIZE(parameters); i++) {
        char path[80];

        snprintf(path, sizeof(path), "/proc/sys/net/%s", parameters[i][0]);

        int fd = open(path, O_WRONLY | O_CLOEXEC);
        /* The kernel may have no IPv6. */
        if (fd < 0 ? errno != ENOENT : write(fd, parameters[i][1], 1) < 0)
            error = reason_set(reason, -errno, "cannot write %s: %s", path, strerror(errno));
        if (fd >= 0)
            close(fd);
    }
    namespace_leave();
    return error;
}

static struct uplink *find_or_create(struct uplinks *uplinks, const char *router,
                                     struct reason *reason)
{
    list_for_each (uplink, &uplinks->all, struct uplink, link) {
        if (strcmp(uplink->router, router) == 0)
            return uplink;
    }

    struct uplink *created = calloc(1, sizeof(*created));
    if (!created) {
        reason_set(reason, 0, "out of memory");
        return NULL;
    }
    if ((created->netns = namespace_create(reason)) < 0) {
        free(created);
        return NULL;
    }
    snprintf(created->router, sizeof(created->router), "%s", router);
    list_append(&uplinks->all, &created->link);
    if (set_parameters(created->netns, reason) == 0)
        return created;
    destroy(created);
    return NULL;
}

/*
 * Returns the addresses of the uplink's family that belong to the intent's hosts or to this host.
 */
static json_t *list_closed_addresses(const struct uplink_goal *goal)
{
    bool is_ipv4 = gid_is_ipv4(&goal->address.ip);
    json_t *closed = json_array(), *host;
    union ibv_gid ip;
    size_t i;

    json_array_foreach (json_object_get(goal->nat, "hosts"), i, host) {
        if (json_is_string(host) && ip_parse(json_string_value(host), &ip) &&
            gid_is_ipv4(&ip) == is_ipv4 && json_array_append(closed, host))
            goto fail;
    }
    for (const struct ifaddrs *each = goal->interfaces; each; each = each->ifa_next) {
        ip = udp_address_from_socket(each->ifa_addr).ip;
        if (gid_is_unicast(&ip) && gid_is_ipv4(&ip) == is_ipv4 &&
            json_array_append_new(closed, json_string(ip_format(&ip).text)))
            goto fail;
    }
    return closed;
fail:
    json_decref(closed);
    return NULL;
}

/*
 * Only a tenant starts a connection. Other protocols than TCP, UDP and ICMP stay inside, because
 * they could wrap a packet with any source address. Translated ports are unprivileged, because
 * services such as NFS take a low port for a host's root.
 */
static void add_chains(struct script *script, bool is_ipv4)
{
    script_add(script,
               "table inet uplink {\n"
               "chain input {\n"
               "    type filter hook input priority 0; policy drop\n"
               "    iifname " OUTSIDE " icmp type echo-request accept\n"
               "    iifname " OUTSIDE " icmpv6 type { echo-request, nd-neighbor-solicit, "
               "nd-neighbor-advert, mld-listener-query } accept\n"
               "}\n"
               "chain forward {\n"
               "    type filter hook forward priority 0; policy drop\n"
               "    iifname " OUTSIDE " oifname " INSIDE " ct state established,related accept\n"
               "    %s daddr @closed drop\n"
               "    udp dport @ports drop\n"
               "    iifname " INSIDE " oifname " OUTSIDE " ct state new,established,related "
               "meta l4proto { tcp, udp, icmp, ipv6-icmp } accept\n"
               "}\n"
               "chain translate {\n"
               "    type nat hook postrouting priority 100\n"
               "    oifname " OUTSIDE " meta l4proto { tcp, udp } masquerade to :1024-65535\n"
               "    iifname " INSIDE " masquerade\n"
               "}\n"
               "}",
               is_ipv4 ? "ip" : "ip6");
}

static int apply_filter(struct uplink *uplink, const struct uplink_goal *goal,
                        struct reason *reason)
{
    bool is_ipv4 = gid_is_ipv4(&goal->address.ip);
    json_t *ports = json_object_get(goal->nat, "ports"), *each;
    json_t *filter = json_pack("[o, O, b]", list_closed_addresses(goal), ports, is_ipv4);
    size_t i;

    if (!filter)
        return reason_set(reason, -ENOMEM, "out of memory");
    if (json_equal(filter, uplink->filter)) {
        json_decref(filter);
        return 0;
    }

    struct script script = script_begin(SCRIPT_NFT, uplink->netns);
    script_add(&script, "flush ruleset\nadd table inet uplink");
    script_add(&script, "add set inet uplink closed { type ipv%d_addr; }", is_ipv4 ? 4 : 6);
    script_add(&script, "add set inet uplink ports { type inet_service; }");
    json_array_foreach (json_array_get(filter, 0), i, each)
        script_add(&script, "add element inet uplink closed { %s }", json_string_value(each));
    json_array_foreach (ports, i, each)
        script_add(&script, "add element inet uplink ports { %lld }", json_integer_value(each));
    add_chains(&script, is_ipv4);
    record(&uplink->filter, filter);
    return script_run(&script, NULL, reason);
}

static int start_relay(struct uplink *uplink, struct reason *reason)
{
    char path[64];

    record(&uplink->routes, NULL);
    snprintf(path, sizeof(path), "/proc/%d/fd/%d", getpid(), uplink->netns);
    return relay_start(&(struct relay_target){path, INSIDE, uplink->router}, reason);
}

/* The router's own routes lead inside, and take precedence over the physical subnet's. */
static int apply_inside(struct uplink *uplink, const struct uplink_goal *goal,
                        struct reason *reason)
{
    json_t *routes = json_object_get(goal->plan, "routes"), *route;
    size_t i;

    if (!has_device(uplink, INSIDE) && start_relay(uplink, reason))
        return -EIO;
    if (json_equal(routes, uplink->routes))
        return 0;

    struct script script = script_begin(SCRIPT_IP, uplink->netns);
    /* Taking the link down removes the old routes of either family. */
    script_add(&script, "link set " INSIDE " down\nlink set " INSIDE " arp off up");
    json_array_foreach (routes, i, route)
        script_add(&script, "route add %s dev " INSIDE " metric 1", json_string_value(route));
    record(&uplink->routes, json_incref(routes));
    return script_run(&script, NULL, reason);
}

/* Finds the host's interface on the uplink's subnet. */
static int find_parent(const struct uplink_goal *goal, char parent[IF_NAMESIZE],
                       struct reason *reason)
{
    *parent = '\0';
    for (const struct ifaddrs *each = goal->interfaces; each; each = each->ifa_next) {
        union ibv_gid ip = udp_address_from_socket(each->ifa_addr).ip;

        if (gid_equals(&ip, &goal->address.ip))
            return reason_set(reason, -EADDRINUSE,
                              "this host has %s already; give the uplink an unused address",
                              ip_format(&ip).text);
        if (!*parent && !(each->ifa_flags & IFF_LOOPBACK) && subnet_contains(&goal->address, &ip))
            snprintf(parent, IF_NAMESIZE, "%.*s", (int)strcspn(each->ifa_name, ":"),
                     each->ifa_name);
    }
    return *parent ? 0
                   : reason_set(reason, -ENODEV, "no interface of this host is in the subnet of %s",
                                text_at_or(goal->plan, "address", ""));
}

/* The MAC address follows from the IP address, so neighbours need not notice a takeover. */
static int add_outside(const struct uplink *uplink, const struct uplink_goal *goal,
                       const char *parent, struct reason *reason)
{
    const uint8_t *last = goal->address.ip.raw + GID_IPV4_OFFSET;
    const char *via = text_at(goal->plan, "via");
    struct script script = script_begin(SCRIPT_IP, NAMESPACE_HOST);

    script.other_netns = uplink->netns;
    script_add(&script,
               "link add link %s name " OUTSIDE " netns " SCRIPT_OTHER_NETNS
               " address 02:75:%02x:%02x:%02x:%02x type macvlan mode private",
               parent, last[0], last[1], last[2], last[3]);
    if (script_run(&script, NULL, reason))
        return -EIO;
    script = script_begin(SCRIPT_IP, uplink->netns);
    script_add(&script, "address add %s dev " OUTSIDE " metric 2", text_at(goal->plan, "address"));
    script_add(&script, "link set lo up\nlink set " OUTSIDE " up");
    if (via)
        script_add(&script, "route add default via %s dev " OUTSIDE, via);
    return script_run(&script, NULL, reason);
}

static int apply_outside(struct uplink *uplink, const struct uplink_goal *goal,
                         struct reason *reason)
{
    char parent[IF_NAMESIZE];

    if (find_parent(goal, parent, reason))
        return -EIO;

    json_t *outside = bool_at(goal->plan, "active")
                          ? json_pack("[s, s, s?]", parent, text_at(goal->plan, "address"),
                                      text_at(goal->plan, "via"))
                          : NULL;
    if (json_equal(outside, uplink->outside) && has_device(uplink, OUTSIDE)) {
        json_decref(outside);
        return 0;
    }
    remove_outside(uplink);
    uplink->outside = outside;
    return outside ? add_outside(uplink, goal, parent, reason) : 0;
}

/* The filter comes first and the physical network last, so nothing ever passes unfiltered. */
static int apply(struct uplinks *uplinks, const char *router, struct uplink_goal *goal,
                 struct reason *reason)
{
    struct uplink *uplink = find_or_create(uplinks, router, reason);

    if (!uplink)
        return -EIO;
    if (!goal->interfaces)
        reason_set(reason, 0, "cannot list the host's interfaces");
    else if (!subnet_parse(text_at_or(goal->plan, "address", ""), &goal->address))
        reason_set(reason, 0, "the plan gives no address");
    else if (!apply_filter(uplink, goal, reason) && !apply_inside(uplink, goal, reason) &&
             !apply_outside(uplink, goal, reason))
        return 0;
    remove_outside(uplink);
    record(&uplink->filter, NULL);
    record(&uplink->routes, NULL);
    return -EIO;
}

void uplinks_apply(struct uplinks *uplinks, const json_t *nat)
{
    json_t *wanted = json_object_get(nat, "uplinks"), *plan;
    struct ifaddrs *interfaces = NULL;
    struct reason cause;
    const char *router;

    *uplinks->problem.text = '\0';
    list_for_each (uplink, &uplinks->all, struct uplink, link) {
        if (!json_object_get(wanted, uplink->router))
            destroy(uplink);
    }
    if (!json_object_size(wanted))
        return;
    if (getifaddrs(&interfaces))
        interfaces = NULL;
    json_object_foreach (wanted, router, plan) {
        if (apply(uplinks, router, &(struct uplink_goal){nat, plan, .interfaces = interfaces},
                  &cause))
            reason_set(&uplinks->problem, 0, "the uplink of router '%s': %.300s", router,
                       cause.text);
    }
    freeifaddrs(interfaces);
}
