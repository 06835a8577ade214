#include "host/nic/link/path.h"

#include <errno.h>
#include <stdlib.h>

#include "host/nic/link/link.h"
#include "sched/shared_limit.h"

/*
 * Paths are the leaves of a tree of hosts, accounts and tenants, which mirrors each host's fair
 * queue. A node is freed when it has no users.
 */
struct path_node {
    struct list link, children;
    struct path_node *parent;
    const void *key; /* The port_account or port_tenant. NULL for a host. */
    uint32_t users;  /* Children, or for a leaf, references. */
};

struct host_node {
    struct path_node node;
    union ibv_gid address;
    struct remote_host remote_host;
    struct wait_queue common;
};

struct account_node {
    struct path_node node;
    struct fair_node share;
};

struct tenant_node {
    struct path_node node;
    struct link *link;
    struct port_account *account;
    struct wait_queue wait_queue;
    struct path path;
};

/*
 * Returns a zeroed struct of `size` bytes that starts with a node which has no users yet, or NULL.
 */
static void *add_node(struct list *siblings, struct path_node *parent, const void *key, size_t size)
{
    struct path_node *node = calloc(1, size);

    if (!node)
        return NULL;
    *node = (struct path_node){.parent = parent, .key = key};
    list_init(&node->children);
    list_append(siblings, &node->link);
    if (parent)
        parent->users++;
    return node;
}

/* Frees the node if it has no users, and then each ancestor that is left with no users. */
static void free_unused(struct path_node *node)
{
    while (node && !node->users) {
        struct path_node *parent = node->parent;

        list_remove(&node->link);
        free(node);
        if (parent)
            parent->users--;
        node = parent;
    }
}

static void *find_child(struct path_node *parent, const void *key)
{
    list_for_each (node, &parent->children, struct path_node, link) {
        if (node->key == key)
            return node;
    }
    return NULL;
}

static struct host_node *get_host(struct link *link, const union ibv_gid *address)
{
    list_for_each (host, &link->hosts, struct host_node, node.link) {
        if (gid_equals(&host->address, address))
            return host;
    }

    struct host_node *host = add_node(&link->hosts, NULL, NULL, sizeof(*host));
    if (host) {
        host->address = *address;
        remote_host_init(&host->remote_host);
        wait_queue_init(&host->common, &host->remote_host.accounts);
    }
    return host;
}

static struct account_node *get_account(struct host_node *host, const void *key)
{
    struct account_node *account = find_child(&host->node, key);

    if (!account && (account = add_node(&host->node.children, &host->node, key, sizeof(*account))))
        fair_init(&account->share, &host->remote_host.accounts, 1);
    return account;
}

static struct wait_queue *choose_wait_queue(struct host_node *host, struct tenant_node *leaf)
{
    return port_is_isolated(leaf->account->port) ? &leaf->wait_queue : &host->common;
}

static int add_tenant(struct host_node *host, struct account_node *account,
                      const struct port_tenant *tenant, struct tenant_node **added)
{
    struct link *link = tenant->port->link;
    struct udp_address any_port = {link->socket.address.ip, link->socket.address.scope, 0};
    struct tenant_node *leaf =
        add_node(&account->node.children, &account->node, tenant, sizeof(*leaf));
    int error = !leaf ? -ENOMEM
                : shared_limit_admits(tenant->account->paths + 1, link->paths + 1, link->most_paths)
                    ? tx_socket_open(&leaf->path.tx_socket, &any_port)
                    : -EMFILE;

    if (error) {
        free_unused(leaf ? &leaf->node : &account->node);
        return error;
    }
    leaf->link = link;
    leaf->account = tenant->account;
    leaf->account->paths++;
    link->paths++;
    wait_queue_init(&leaf->wait_queue, &account->share);
    leaf->path.remote_host = &host->remote_host;
    leaf->path.wait_queue = choose_wait_queue(host, leaf);
    *added = leaf;
    return 0;
}

static int get_locked(struct port_tenant *tenant, const union ibv_gid *address, struct path **path)
{
    struct host_node *host = get_host(tenant->port->link, address);
    struct account_node *account = host ? get_account(host, tenant->account) : NULL;

    if (!account) {
        free_unused(host ? &host->node : NULL);
        return -ENOMEM;
    }

    struct tenant_node *leaf = find_child(&account->node, tenant);
    int error = leaf ? 0 : add_tenant(host, account, tenant, &leaf);
    if (error)
        return error;
    leaf->node.users++;
    *path = &leaf->path;
    return 0;
}

int path_get(struct port_tenant *tenant, const union ibv_gid *address, struct path **path)
{
    struct link *link = tenant->port->link;

    pthread_mutex_lock(&link->lock);
    int error = get_locked(tenant, address ? address : &(union ibv_gid){0}, path);
    pthread_mutex_unlock(&link->lock);
    return error;
}

void path_put(struct path *path)
{
    if (!path)
        return;

    struct tenant_node *leaf = container_of(path, struct tenant_node, path);
    struct link *link = leaf->link;
    pthread_mutex_lock(&link->lock);
    if (--leaf->node.users == 0) {
        udp_close(&path->tx_socket.socket);
        leaf->account->paths--;
        link->paths--;
    }
    free_unused(&leaf->node);
    pthread_mutex_unlock(&link->lock);
}

static void move_waiters(struct tenant_node *leaf, struct wait_queue *target)
{
    struct wait_queue *source = leaf->path.wait_queue;

    if (source == target)
        return;
    list_for_each (waiter, &source->waiters, struct waiter, link) {
        if (waiter->job->tenant == leaf->node.key) {
            wait_queue_remove(source, waiter);
            wait_queue_add(target, waiter);
        }
    }
    leaf->path.wait_queue = target;
}

static void move_paths(void *argument)
{
    struct link *link = argument;

    list_for_each (host, &link->hosts, struct host_node, node.link) {
        list_for_each (account, &host->node.children, struct account_node, node.link) {
            list_for_each (leaf, &account->node.children, struct tenant_node, node.link)
                move_waiters(leaf, choose_wait_queue(host, leaf));
        }
        /* A QP of a port that had just become isolated may have given this queue its weight. */
        host->common.node.weight = 1;
        remote_host_wake_next(&host->remote_host);
    }
}

void paths_follow_isolation(struct link *link, struct engine *engine)
{
    pthread_mutex_lock(&link->lock);
    engine_call(engine, move_paths, link);
    pthread_mutex_unlock(&link->lock);
}
