#include "host/nic/control/overlay_update.h"

#include "host/nic/control/failover.h"
#include "host/nic/control/qp_acl.h"
#include "host/nic/link/liveness.h"
#include "host/nic/link/replicator.h"
#include "host/nic/link/tunnel_auth.h"
#include "params/network.h"

static bool is_open_at(const struct link *link, uint16_t port)
{
    return link->tunnel_socket.fd >= 0 && link->tunnel_socket.address.port == port;
}

static int open_socket(const struct nic *nic, struct overlay_update *update, struct reason *reason)
{
    struct udp_address address = update->link->socket.address;

    address.port = update->table->vxlan_port;

    int error = udp_open(&update->socket, &address);
    if (error) {
        update->socket.fd = -1;
        update->link = NULL;
        return reason_set(reason, error,
                          "cannot use UDP port %u of %s for VXLAN: %s; see \"vxlan_port\"",
                          address.port, ip_format(&address.ip).text, strerror(-error));
    }
    return engine_watch_socket(nic->engine, update->socket.fd, reason);
}

static int prepare_replication(const struct overlay *overlay, struct overlay_update *update,
                               struct reason *reason)
{
    const struct net_table *table = update->table;
    bool replicates = table->is_service_node;

    for (uint32_t i = 0; i < table->network_count; i++) {
        const struct carried_network *network = &table->networks[i];
        const struct carried_network *old = net_find_network(overlay->table, network->id);
        bool was_served = old && old->uses_service_nodes;

        replicates |= network->group_count != 0;
        update->lacks_members |=
            network->uses_service_nodes
                ? table->is_service_node && !(was_served && overlay->table->is_service_node)
                : was_served;
    }
    update->keeps_replicator = replicates && overlay->replicator && overlay->link == update->link;
    return replicates && !update->keeps_replicator
               ? replicator_create(&update->replicator, update->link, reason)
               : 0;
}

int overlay_update_prepare(struct nic *nic, const struct net_table *table, const char *secret_path,
                           struct overlay_update *update, struct reason *reason)
{
    *update = (struct overlay_update){.table = table, .socket.fd = -1};
    for (uint32_t i = 0; table && table->network_count && i < nic->link_count; i++) {
        if (!update->link && gid_equals(&nic->links[i]->socket.address.ip, &table->host))
            update->link = nic->links[i];
    }
    if (!table || !update->link)
        return 0;

    int error = is_open_at(update->link, table->vxlan_port) ? 0 : open_socket(nic, update, reason);
    if (error || !table->daemon_count)
        return error;
    error = keyring_create(&update->keyring, table, nic->overlay.keyring, secret_path, reason);
    return error ? error : prepare_replication(&nic->overlay, update, reason);
}

void overlay_update_abandon(struct overlay_update *update)
{
    keyring_free(update->keyring);
    replicator_free(update->replicator);
    if (update->socket.fd >= 0)
        udp_close(&update->socket);
}

struct swap_call {
    struct overlay *overlay;
    struct overlay_update *update; /* On return, this holds what is no longer in use. */
};

static void swap_replicators(struct overlay *overlay, struct overlay_update *update)
{
    struct replicator *old = overlay->replicator;

    if (update->lacks_members)
        remote_members_distrust(&overlay->remote_members, overlay->engine->now_ns);
    if (update->keeps_replicator)
        return;
    if (old)
        replicator_stop(old);
    overlay->replicator = update->replicator;
    update->replicator = old;
}

static void swap_tables(void *argument)
{
    const struct swap_call *call = argument;
    struct overlay_update *update = call->update;
    struct overlay *overlay = call->overlay;
    struct udp_socket new_socket = update->socket;
    struct keyring *old = overlay->keyring;

    if (overlay->link && (overlay->link != update->link || new_socket.fd >= 0)) {
        update->socket = overlay->link->tunnel_socket;
        overlay->link->tunnel_socket = (struct udp_socket){.fd = -1};
    } else {
        update->socket.fd = -1;
    }
    overlay->link = update->link;
    if (new_socket.fd >= 0)
        overlay->link->tunnel_socket = new_socket;
    overlay->table = update->table;
    overlay->generation++;
    overlay->keyring = update->keyring;
    update->keyring = old;
    tunnel_auth_restart(overlay);
    liveness_restart(overlay);
    failover_choose(overlay);
    swap_replicators(overlay, update);
}

void overlay_update_install(struct nic *nic, struct overlay_update *update)
{
    pthread_rwlock_wrlock(&nic->overlay.lock);
    pthread_mutex_lock(&nic->overlay.keyring_lock);
    engine_call(nic->engine, swap_tables, &(struct swap_call){&nic->overlay, update});
    pthread_mutex_unlock(&nic->overlay.keyring_lock);
    pthread_rwlock_unlock(&nic->overlay.lock);
    overlay_update_abandon(update);
    qp_acl_reapply_all(nic);
}
