#include "host/cluster/gateway_proxies.h"

#include <errno.h>
#include <ifaddrs.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "host/cluster/multicast_socket.h"
#include "params/network.h"

int gateway_proxies_open(struct gateway_proxies *proxies)
{
    list_init(&proxies->all);
    proxies->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return proxies->epoll_fd < 0 ? -errno : 0;
}

static void close_socket(struct gateway_proxy *proxy)
{
    if (proxy->socket.fd >= 0)
        udp_close(&proxy->socket);
    proxy->socket.fd = -1;
}

static void remove_proxy(struct gateway_proxy *proxy)
{
    close_socket(proxy);
    list_remove(&proxy->link);
    free(proxy);
}

void gateway_proxies_close(struct gateway_proxies *proxies)
{
    list_for_each (proxy, &proxies->all, struct gateway_proxy, link)
        remove_proxy(proxy);
    if (proxies->epoll_fd >= 0)
        close(proxies->epoll_fd);
}

struct gateway_proxy *gateway_proxies_find(const struct gateway_proxies *proxies, uint32_t network,
                                           const union ibv_gid *address, uint32_t interface)
{
    list_for_each (proxy, &proxies->all, struct gateway_proxy, link) {
        if (proxy->network == network && proxy->interface == interface &&
            gid_equals(&proxy->socket.address.ip, address))
            return proxy;
    }
    return NULL;
}

static void open_socket(const struct gateway_proxies *proxies, struct gateway_proxy *proxy)
{
    struct udp_address address = proxy->socket.address;
    int error =
        proxy->interface ? multicast_socket_open(&proxy->socket, &address.ip, proxy->interface)
                         : udp_open(&proxy->socket, &address);

    if (!error && epoll_ctl(proxies->epoll_fd, EPOLL_CTL_ADD, proxy->socket.fd,
                            &(struct epoll_event){EPOLLIN, .data.ptr = proxy})) {
        error = -errno;
        udp_close(&proxy->socket);
    }
    if (!error)
        return;
    proxy->socket = (struct udp_socket){-1, address};
    if (proxy->has_warned || (proxy->has_standby && error == -EADDRNOTAVAIL))
        return;
    proxy->has_warned = true;
    log_line("warning: the gateway cannot %s %s: %s%s", proxy->interface ? "join" : "stand for",
             ip_format(&address.ip).text, strerror(-error),
             proxy->interface ? "" : "; give this host that address");
}

/* Returns NULL if memory is short. */
static struct gateway_proxy *want(struct gateway_proxies *proxies, uint32_t network,
                                  const union ibv_gid *address, uint32_t interface)
{
    struct gateway_proxy *proxy = gateway_proxies_find(proxies, network, address, interface);

    if (!proxy && (proxy = malloc(sizeof(*proxy)))) {
        *proxy = (struct gateway_proxy){
            .network = network, interface, .socket = {-1, {*address, .port = ROCE_UDP_PORT}}};
        list_append(&proxies->all, &proxy->link);
    }
    if (proxy)
        proxy->is_wanted = true;
    return proxy;
}

static void want_for_network(struct gateway_proxies *proxies, const struct net_table *table,
                             const struct carried_network *network)
{
    const struct net_location *end = network->locations + network->location_count;
    bool has_standby = false;

    for (const struct net_location *each = network->locations; each < end; each++)
        has_standby |= each->has_standby && net_is_reached_through(each, &table->host);
    for (const struct net_location *each = network->locations; each < end; each++) {
        struct gateway_proxy *proxy =
            each->is_exposed ? want(proxies, network->id, &each->address, 0) : NULL;

        if (proxy)
            proxy->has_standby = has_standby;
    }
    for (uint32_t i = 0; i < network->group_count; i++) {
        const struct gateway_group *group = &network->groups[i];
        uint32_t interface = multicast_socket_find_interface(&group->member->address);

        if (interface)
            want(proxies, network->id, &group->address, interface);
    }
}

void gateway_proxies_update(struct gateway_proxies *proxies, const struct net_table *table)
{
    list_for_each (proxy, &proxies->all, struct gateway_proxy, link)
        proxy->is_wanted = false;
    for (uint32_t i = 0; table && i < table->network_count; i++) {
        if (table->networks[i].has_gateway_here)
            want_for_network(proxies, table, &table->networks[i]);
    }
    /* An address may have moved to another network, so every socket is closed before any opens. */
    list_for_each (proxy, &proxies->all, struct gateway_proxy, link) {
        if (!proxy->is_wanted)
            close_socket(proxy);
    }
    list_for_each (proxy, &proxies->all, struct gateway_proxy, link) {
        if (!proxy->is_wanted)
            remove_proxy(proxy);
        else if (proxy->socket.fd < 0)
            open_socket(proxies, proxy);
    }
}

static bool is_running_with(const struct ifaddrs *interfaces, const union ibv_gid *ip)
{
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        struct udp_address address = udp_address_from_socket(each->ifa_addr);

        if (each->ifa_flags & IFF_RUNNING && gid_equals(&address.ip, ip))
            return true;
    }
    return false;
}

void gateway_proxies_check(struct gateway_proxies *proxies, struct unready_networks *unready)
{
    struct ifaddrs *interfaces = NULL;

    *unready = (struct unready_networks){0};
    list_for_each (proxy, &proxies->all, struct gateway_proxy, link) {
        if (!proxy->has_standby)
            continue;
        if (!interfaces && getifaddrs(&interfaces))
            return;

        bool is_held = is_running_with(interfaces, &proxy->socket.address.ip);
        if (is_held && proxy->socket.fd < 0)
            open_socket(proxies, proxy);
        if ((!is_held || proxy->socket.fd < 0) &&
            !unready_networks_include(unready, proxy->network))
            unready_networks_add(unready, proxy->network);
    }
    if (interfaces)
        freeifaddrs(interfaces);
}
