#include "host/cm/netns.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "abi/cm_protocol.h"
#include "host/nic/control/address.h"

/* The kernel gives no namespace this cookie. */
#define NO_COOKIE 0
/* In /proc/net/unix, the columns before a socket's inode. */
#define COLUMNS_BEFORE_INODE 6

void cm_netns_table_init(struct cm_netns_table *table)
{
    *table = (struct cm_netns_table){.lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&table->entries);
}

static uint64_t cookie_of(int socket)
{
    uint64_t cookie = NO_COOKIE;

    getsockopt(socket, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){sizeof(cookie)});
    return cookie;
}

static ino_t read_inode(char *line)
{
    char *rest, *column = strtok_r(line, " ", &rest);

    for (int i = 0; column && i < COLUMNS_BEFORE_INODE; i++)
        column = strtok_r(NULL, " ", &rest);
    return column ? strtoull(column, NULL, 10) : 0;
}

/*
 * The fallback for kernels without SO_NETNS_COOKIE. The file lists only the sockets of the daemon's
 * namespace. A socket's name could forge a line with a newline, but only a process in this
 * namespace can create such a socket.
 */
static bool is_listed_in_proc(int socket)
{
    struct stat status;
    FILE *table = fstat(socket, &status) ? NULL : fopen("/proc/self/net/unix", "re");
    bool is_listed = false;
    char line[256];

    if (!table)
        return false;
    while (!is_listed && fgets(line, sizeof(line), table))
        is_listed = read_inode(line) == status.st_ino;
    fclose(table);
    return is_listed;
}

/* The accepted end of a Unix connection is in the namespace of the socket that connected. */
static int identify_netns(int connection, uint64_t *cookie, struct reason *reason)
{
    uint64_t theirs = cookie_of(connection);

    *cookie = CM_NETNS_OF_DAEMON;
    if (theirs == NO_COOKIE)
        return is_listed_in_proc(connection)
                   ? 0
                   : reason_set(reason, -EOPNOTSUPP,
                                "before Linux 5.14 the daemon cannot tell network namespaces "
                                "apart; run the program in the daemon's namespace");

    int ours = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (ours < 0)
        return -errno;
    if (theirs != cookie_of(ours))
        *cookie = theirs;
    close(ours);
    return 0;
}

static int option_of(int socket, int option)
{
    int value = -1;

    getsockopt(socket, SOL_SOCKET, option, &value, &(socklen_t){sizeof(value)});
    return value;
}

static bool are_sockets_of(const struct descriptors *passed, uint64_t cookie)
{
    int netlink = passed->fds[CM_SOCKET_NETLINK], udp = passed->fds[CM_SOCKET_UDP];
    int family = option_of(udp, SO_DOMAIN);

    return cookie_of(netlink) == cookie && option_of(netlink, SO_DOMAIN) == AF_NETLINK &&
           option_of(netlink, SO_PROTOCOL) == NETLINK_ROUTE && cookie_of(udp) == cookie &&
           (family == AF_INET || family == AF_INET6) && option_of(udp, SO_TYPE) == SOCK_DGRAM &&
           option_of(udp, SO_PROTOCOL) == IPPROTO_UDP;
}

/*
 * bind() takes the socket's lock in the kernel, which the client can hold. So the sockets are bound
 * here, on the client's own session thread.
 */
static int keep_sockets(struct cm_netns *netns, const struct cm_client *client,
                        struct reason *reason)
{
    struct sockaddr_nl any = {.nl_family = AF_NETLINK};
    struct resources resources = client->usage->held;

    if (client->passed->count < CM_SOCKET_COUNT)
        return reason_set(reason, -EMFILE, "the daemon had no room for the channel's sockets");
    if (!are_sockets_of(client->passed, netns->cookie))
        return reason_set(reason, -EPERM,
                          "pass a netlink and a UDP socket of the connection's network namespace");
    resources.shared[SHARED_DESCRIPTORS] += CM_SOCKET_COUNT;

    int error = session_usage_reserve(client->usage, &resources, reason);
    if (error)
        return error;
    netns->netlink_fd = fcntl(client->passed->fds[CM_SOCKET_NETLINK], F_DUPFD_CLOEXEC, 0);
    if (netns->netlink_fd < 0 || bind(netns->netlink_fd, (struct sockaddr *)&any, sizeof(any)))
        return -errno;

    int udp = fcntl(client->passed->fds[CM_SOCKET_UDP], F_DUPFD_CLOEXEC, 0);
    return udp < 0 ? -errno : probe_socket_init(&netns->udp, udp);
}

static void free_netns(struct cm_netns *netns)
{
    if (netns->netlink_fd >= 0)
        close(netns->netlink_fd);
    if (netns->udp.fd >= 0)
        close(netns->udp.fd);
    free(netns);
}

bool cm_netns_have_same_owner(const struct cm_netns *a, const struct cm_netns *b)
{
    return a->uid == b->uid && strcmp(a->account, b->account) == 0;
}

/*
 * Returns a reference to the owner's existing entry and frees `created`, or else inserts `created`.
 */
static struct cm_netns *find_or_insert(struct cm_netns *created, struct cm_netns_table *table)
{
    struct cm_netns *shared = created;

    pthread_mutex_lock(&table->lock);
    list_for_each (each, &table->entries, struct cm_netns, link) {
        if (each->cookie == created->cookie && cm_netns_have_same_owner(each, created))
            shared = each;
    }
    shared->references++;
    if (shared == created && created->netlink_fd >= 0)
        list_append(&table->entries, &created->link);
    pthread_mutex_unlock(&table->lock);
    if (shared != created)
        free_netns(created);
    return shared;
}

int cm_netns_get(struct cm_netns **netns, struct cm_netns_table *table,
                 const struct cm_client *client, struct reason *reason)
{
    struct cm_netns *created = malloc(sizeof(*created));

    if (!created)
        return -ENOMEM;
    *created = (struct cm_netns){.cookie = CM_NETNS_OF_DAEMON,
                                 .uid = client->uid,
                                 .netlink_fd = -1,
                                 .udp.fd = -1,
                                 .netlink_lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&created->link);
    memcpy(created->account, client->vport->account, sizeof(created->account));

    /* An endpoint of a virtual network is the same in every namespace. */
    int error =
        client->vport->network ? 0 : identify_netns(client->socket, &created->cookie, reason);
    if (!error && created->cookie != CM_NETNS_OF_DAEMON && client->passed->count)
        error = keep_sockets(created, client, reason);
    if (error)
        free_netns(created);
    else
        *netns = find_or_insert(created, table);
    return error;
}

void cm_netns_put(struct cm_netns *netns, struct cm_netns_table *table)
{
    pthread_mutex_lock(&table->lock);

    bool is_last = --netns->references == 0;
    if (is_last)
        list_remove(&netns->link);
    pthread_mutex_unlock(&table->lock);
    if (is_last)
        free_netns(netns);
}

struct cm_netns **cm_netns_get_all(struct cm_netns_table *table, size_t *count)
{
    size_t listed = 0;

    pthread_mutex_lock(&table->lock);
    list_for_each (each, &table->entries, struct cm_netns, link)
        listed++;

    struct cm_netns **all = listed ? calloc(listed, sizeof(struct cm_netns *)) : NULL;
    *count = 0;
    list_for_each (each, &table->entries, struct cm_netns, link) {
        if (all) {
            each->references++;
            all[(*count)++] = each;
        }
    }
    pthread_mutex_unlock(&table->lock);
    return all;
}

bool cm_netns_has_address(struct cm_netns *netns, const struct cm_addr *address)
{
    struct udp_address wanted = cm_addr_to_udp(address);

    if (netns->cookie == CM_NETNS_OF_DAEMON)
        return address_is_of_host(&address->ip);
    if (cm_addr_is_loopback(address) || netns->netlink_fd < 0)
        return cm_addr_is_loopback(address);
    pthread_mutex_lock(&netns->netlink_lock);

    bool is_found = cm_netlink_has_address(netns->netlink_fd, &wanted.ip);
    pthread_mutex_unlock(&netns->netlink_lock);
    return is_found;
}

static bool find_own_route(const union ibv_gid *from, const struct udp_address *to,
                           struct kernel_route *route)
{
    int netlink = cm_socket_open(CM_SOCKET_NETLINK);

    if (netlink < 0)
        return false;

    bool exists = cm_netlink_find_route(netlink, from, to, route);
    close(netlink);
    return exists;
}

bool cm_netns_find_route(struct cm_netns *netns, const union ibv_gid *from,
                         const struct udp_address *to, struct kernel_route *route)
{
    if (!netns || netns->cookie == CM_NETNS_OF_DAEMON)
        return find_own_route(from, to, route);
    if (netns->netlink_fd < 0)
        return false;
    pthread_mutex_lock(&netns->netlink_lock);

    bool exists = cm_netlink_find_route(netns->netlink_fd, from, to, route);
    pthread_mutex_unlock(&netns->netlink_lock);
    return exists;
}
