#include "host/cm/route.h"

#include <stdlib.h>
#include <unistd.h>

#include "host/cm/netns.h"
#include "host/nic/control/address.h"

/* A search for the namespace, other than the caller's, that an address leads to. */
struct route_search {
    const struct cm_channel *channel;
    const struct cm_addr *source, *destination;
    bool includes_daemon_netns; /* The daemon's namespace is a candidate. */
    struct cm_netns **others;   /* The other candidates. */
    size_t other_count;
};

static bool is_in_daemon_netns(const struct cm_channel *channel)
{
    return channel->netns->cookie == CM_NETNS_OF_DAEMON;
}

bool cm_route_is_source(const struct cm_channel *channel, const struct cm_addr *address)
{
    return cm_addr_is_any(address) ||
           (is_in_daemon_netns(channel) && address_device_at(channel->device, &address->ip)) ||
           cm_netns_has_address(channel->netns, address);
}

/*
 * Whether an address of the daemon's namespace leads to this daemon. If a device has a network
 * address, only the loopback address and the devices' addresses do, because another daemon may use
 * the host's other addresses.
 */
static bool is_daemon_address(const struct device_description *device,
                              const struct cm_addr *address)
{
    struct cm_addr loopback = cm_addr_loopback(address->family, 0);

    if (!address_has_network(device))
        return address_is_of_host(&address->ip);
    return IN6_ARE_ADDR_EQUAL(&address->ip, &loopback.ip) ||
           address_device_at(device, &address->ip);
}

static bool stays_in_netns(const struct cm_channel *channel, const struct cm_addr *destination)
{
    if (cm_addr_is_any(destination) || cm_addr_is_multicast(destination))
        return true;
    return is_in_daemon_netns(channel) ? is_daemon_address(channel->device, destination)
                                       : cm_netns_has_address(channel->netns, destination);
}

/* For a wildcard or a multicast group, the route only selects the device. */
static struct cm_route route_within(const struct cm_channel *channel,
                                    const struct cm_addr *destination)
{
    struct cm_route route = {CM_ROUTE_LOCAL, channel->netns->cookie, .source = *destination};

    if (cm_addr_is_any(destination) || cm_addr_is_multicast(destination))
        route.source = cm_addr_loopback(destination->family, 0);
    return route;
}

static bool find_kernel_route(const struct cm_channel *channel, const struct cm_addr *source,
                              const struct cm_addr *destination, struct kernel_route *kernel)
{
    struct udp_address from = cm_addr_to_udp(source), to = cm_addr_to_udp(destination);

    return cm_netns_find_route(channel->netns, cm_addr_is_any(source) ? NULL : &from.ip, &to,
                               kernel);
}

/* The probe of the daemon's namespace, if there is one, comes last. */
static uint64_t cookie_of_probe(const struct route_search *search, size_t index)
{
    return index < search->other_count ? search->others[index]->cookie : CM_NETNS_OF_DAEMON;
}

/*
 * If probes arrive in two namespaces, a process in one is forwarding them to the other. The daemon
 * cannot tell which is the real destination, so there is no route.
 */
static struct cm_route evaluate_probes(const struct route_search *search,
                                       const struct probe *probes, size_t count,
                                       const struct kernel_route *kernel)
{
    struct cm_route route = {.kind = CM_ROUTE_NONE};

    for (size_t i = 0; i < count; i++) {
        const struct udp_address *seen = &probes[i].out.sender;

        if (probes[i].back.has_arrived)
            route = (struct cm_route){
                .kind = CM_ROUTE_LOCAL,
                .netns = cookie_of_probe(search, i),
                .source = cm_addr_of_gid(kernel->source.raw, 0, search->destination->scope),
                .seen_source = cm_addr_of_gid(seen->ip.raw, 0, seen->scope),
            };
    }
    for (size_t i = 0; i < count; i++) {
        if (probes[i].out.has_arrived && cookie_of_probe(search, i) != route.netns)
            route.kind = CM_ROUTE_NONE;
    }
    return route;
}

/*
 * `own` is a socket in the daemon's namespace. It is needed if the caller or a candidate is there.
 */
static struct cm_route probe_candidates(const struct route_search *search, struct probe_socket *own,
                                        const struct kernel_route *kernel)
{
    const struct cm_channel *channel = search->channel;
    struct udp_address destination = cm_addr_to_udp(search->destination);
    size_t count = search->other_count + search->includes_daemon_netns;
    struct probe *probes = calloc(count, sizeof(*probes));

    if (!probes)
        return (struct cm_route){.kind = CM_ROUTE_NONE};
    for (size_t i = 0; i < count; i++)
        probes[i].target = i < search->other_count ? &search->others[i]->udp : own;
    probes_run(is_in_daemon_netns(channel) ? own : &channel->netns->udp, &kernel->source,
               &destination, probes, count);

    struct cm_route route = evaluate_probes(search, probes, count, kernel);
    free(probes);
    return route;
}

/* The daemon opens a UDP port in its own namespace only for the time of a search. */
static struct cm_route run_search(const struct route_search *search)
{
    struct cm_route route = {.kind = CM_ROUTE_NONE};
    struct probe_socket own;
    struct kernel_route kernel;

    if (!(search->other_count + search->includes_daemon_netns) ||
        !find_kernel_route(search->channel, search->source, search->destination, &kernel))
        return route;
    if (!search->includes_daemon_netns && !is_in_daemon_netns(search->channel))
        return probe_candidates(search, NULL, &kernel);

    int fd = cm_socket_open(CM_SOCKET_UDP);
    if (fd < 0)
        return route;
    if (probe_socket_init(&own, fd) == 0)
        route = probe_candidates(search, &own, &kernel);
    close(fd);
    return route;
}

/* Whether the daemon's namespace routes an address to the device's network, or to a router. */
static bool is_routed_off_host(const struct device_description *device,
                               const struct cm_addr *address)
{
    struct udp_address to = cm_addr_to_udp(address);
    struct kernel_route kernel;
    struct in6_addr gateway;

    device = address_device_toward(device, &address->ip);
    if (!device || !cm_netns_find_route(NULL, &device->address.ip, &to, &kernel))
        return false;
    memcpy(&gateway, &kernel.gateway, sizeof(gateway));
    return kernel.interface == if_nametoindex(device->interface) ||
           (gid_is_unicast(&kernel.gateway) && !address_is_of_host(&gateway));
}

/*
 * Keeps the namespaces that have the destination address, and drops the references to the rest.
 *
 * A user with a process at an address could forward probes from there into a namespace of their
 * own, and so capture connections. For an address of the daemon's namespace or of another host,
 * other users' namespaces are therefore not candidates.
 */
static void choose_candidates(struct route_search *search, size_t held_count)
{
    const struct cm_channel *channel = search->channel;
    bool is_reserved = held_count && (address_is_of_host(&search->destination->ip) ||
                                      is_routed_off_host(channel->device, search->destination));

    search->includes_daemon_netns =
        !is_in_daemon_netns(channel) && is_daemon_address(channel->device, search->destination);
    for (size_t i = 0; i < held_count; i++) {
        struct cm_netns *other = search->others[i];

        if (other->cookie != channel->netns->cookie &&
            (!is_reserved || cm_netns_have_same_owner(other, channel->netns)) &&
            cm_netns_has_address(other, search->destination))
            search->others[search->other_count++] = other;
        else
            cm_netns_put(other, &channel->manager->namespaces);
    }
}

static struct cm_route route_across(const struct cm_channel *channel, const struct cm_addr *source,
                                    const struct cm_addr *destination)
{
    size_t held_count;
    struct route_search search = {channel, source, destination,
                                  .others =
                                      cm_netns_get_all(&channel->manager->namespaces, &held_count)};

    choose_candidates(&search, held_count);

    struct cm_route route = run_search(&search);
    for (size_t i = 0; i < search.other_count; i++)
        cm_netns_put(search.others[i], &channel->manager->namespaces);
    free((void *)search.others);
    return route;
}

/*
 * A caller in another namespace connects to other hosts from a device's address. That is allowed
 * only if the caller has a route to the destination and can also reach the device's address.
 */
static bool may_reach_other_hosts(const struct cm_channel *channel,
                                  const struct cm_addr *destination)
{
    const struct device_description *device =
        address_device_toward(channel->device, &destination->ip);
    struct cm_addr any = cm_addr_any(destination->family);
    struct kernel_route kernel;

    if (!device || is_in_daemon_netns(channel))
        return device;

    struct cm_addr own = cm_addr_of_gid(device->address.ip.raw, 0, destination->scope);
    struct route_search search = {channel, &any, &own, .includes_daemon_netns = true};
    return find_kernel_route(channel, &any, destination, &kernel) &&
           run_search(&search).kind == CM_ROUTE_LOCAL;
}

struct cm_route cm_route_find(const struct cm_channel *channel, const struct cm_addr *source,
                              const struct cm_addr *destination)
{
    if (stays_in_netns(channel, destination))
        return route_within(channel, destination);

    struct cm_route route = route_across(channel, source, destination);
    if (route.kind == CM_ROUTE_NONE && !address_device_at(channel->device, &destination->ip) &&
        may_reach_other_hosts(channel, destination))
        route.kind = CM_ROUTE_REMOTE;
    return route;
}
