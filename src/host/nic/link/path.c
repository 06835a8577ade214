#include "host/nic/link/path.h"

#include <errno.h>
#include <stdlib.h>

#include "host/nic/link/link.h"
#include "sched/shared_limit.h"

/* A host, an account's part of it, or a tenant's part of that. It lasts while it has users. */
struct branch {
    struct list link, branches;
    struct branch *parent;
    const void *key;
    uint32_t users;
};

struct host_branch {
    struct branch branch;
    union ibv_gid address;
    struct remote_host remote_host;
    struct wait_queue common;
};

struct account_branch {
    struct branch branch;
    struct fair_node node;
};

struct tenant_branch {
    struct branch branch;
    struct link *link;
    struct port_account *account;
    struct wait_queue wait_queue;
    struct path path;
};

/* Returns a zeroed struct of `size` that starts with a branch which has no users yet; or NULL. */
static void *grow(struct list *siblings, struct branch *parent, const void *key, size_t size)
{
    struct branch *branch = calloc(1, size);

    if (!branch)
        return NULL;
    *branch = (struct branch){.parent = parent, .key = key};
    list_init(&branch->branches);
    list_append(siblings, &branch->link);
    if (parent)
        parent->users++;
    return branch;
}

/* Frees a branch that has no users, and any above it that only it used. */
static void prune(struct branch *branch)
{
    while (branch && !branch->users) {
        struct branch *parent = branch->parent;

        list_remove(&branch->link);
        free(branch);
        if (parent)
            parent->users--;
        branch = parent;
    }
}

static void *find(struct branch *parent, const void *key)
{
    list_for_each (branch, &parent->branches, struct branch, link) {
        if (branch->key == key)
            return branch;
    }
    return NULL;
}

static struct host_branch *get_host(struct link *link, const union ibv_gid *address)
{
    list_for_each (host, &link->peers, struct host_branch, branch.link) {
        if (gid_equals(&host->address, address))
            return host;
    }

    struct host_branch *host = grow(&link->peers, NULL, NULL, sizeof(*host));
    if (host) {
        host->address = *address;
        remote_host_init(&host->remote_host);
        wait_queue_init(&host->common, &host->remote_host.accounts);
    }
    return host;
}

static struct account_branch *get_account(struct host_branch *host, const void *key)
{
    struct account_branch *account = find(&host->branch, key);

    if (!account && (account = grow(&host->branch.branches, &host->branch, key, sizeof(*account))))
        fair_init(&account->node, &host->remote_host.accounts, 1);
    return account;
}

static int add_tenant(struct host_branch *host, struct account_branch *account,
                      const struct port_tenant *tenant, struct tenant_branch **added)
{
    struct link *link = tenant->port->link;
    struct udp_address any_port = {link->socket.address.ip, link->socket.address.scope, 0};
    struct tenant_branch *leaf =
        grow(&account->branch.branches, &account->branch, tenant, sizeof(*leaf));
    int error = !leaf ? -ENOMEM
                : shared_limit_admits(tenant->account->paths + 1, link->paths + 1, link->most_paths)
                    ? tx_socket_open(&leaf->path.tx_socket, &any_port)
                    : -EMFILE;

    if (error) {
        prune(leaf ? &leaf->branch : &account->branch);
        return error;
    }
    leaf->link = link;
    leaf->account = tenant->account;
    leaf->account->paths++;
    link->paths++;
    wait_queue_init(&leaf->wait_queue, &account->node);
    leaf->path.remote_host = &host->remote_host;
    leaf->path.wait_queue = port_is_isolated(tenant->port) ? &leaf->wait_queue : &host->common;
    *added = leaf;
    return 0;
}

static int get_locked(struct port_tenant *tenant, const union ibv_gid *address, struct path **path)
{
    struct host_branch *host = get_host(tenant->port->link, address);
    struct account_branch *account = host ? get_account(host, tenant->account) : NULL;

    if (!account) {
        prune(host ? &host->branch : NULL);
        return -ENOMEM;
    }

    struct tenant_branch *leaf = find(&account->branch, tenant);
    int error = leaf ? 0 : add_tenant(host, account, tenant, &leaf);
    if (error)
        return error;
    leaf->branch.users++;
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

    struct tenant_branch *leaf = container_of(path, struct tenant_branch, path);
    struct link *link = leaf->link;
    pthread_mutex_lock(&link->lock);
    if (--leaf->branch.users == 0) {
        udp_close(&path->tx_socket.socket);
        leaf->account->paths--;
        link->paths--;
    }
    prune(&leaf->branch);
    pthread_mutex_unlock(&link->lock);
}
