#include "host/cluster/datapath.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "params/network.h"

#define AWAIT_NS (5 * SECOND)

bool datapath_connect(struct datapath *datapath, int wake_fd)
{
    pthread_mutex_lock(&datapath->lock);

    bool is_first = datapath->wake_fd < 0;
    if (is_first) {
        datapath->wake_fd = wake_fd;
        datapath->applied = 0;
    }
    pthread_mutex_unlock(&datapath->lock);
    return is_first;
}

void datapath_disconnect(struct datapath *datapath)
{
    pthread_mutex_lock(&datapath->lock);
    close(datapath->wake_fd);
    datapath->wake_fd = -1;
    *datapath->problem.text = '\0';
    pthread_cond_broadcast(&datapath->has_progressed);
    pthread_mutex_unlock(&datapath->lock);
}

bool datapath_has_helper(struct datapath *datapath)
{
    pthread_mutex_lock(&datapath->lock);

    bool has_helper = datapath->wake_fd >= 0;
    pthread_mutex_unlock(&datapath->lock);
    return has_helper;
}

void datapath_notify(struct datapath *datapath)
{
    pthread_mutex_lock(&datapath->lock);
    datapath->generation++;
    if (datapath->wake_fd >= 0)
        eventfd_write(datapath->wake_fd, 1);
    pthread_mutex_unlock(&datapath->lock);
}

void datapath_await(struct datapath *datapath)
{
    struct timespec deadline = clock_timespec(clock_read_ns(CLOCK_MONOTONIC) + AWAIT_NS);

    pthread_mutex_lock(&datapath->lock);
    for (uint64_t awaited = datapath->generation;
         datapath->wake_fd >= 0 && datapath->applied < awaited;) {
        if (pthread_cond_clockwait(&datapath->has_progressed, &datapath->lock, CLOCK_MONOTONIC,
                                   &deadline))
            break;
    }
    pthread_mutex_unlock(&datapath->lock);
}

uint64_t datapath_record(struct datapath *datapath, uint64_t applied, const char *problem)
{
    pthread_mutex_lock(&datapath->lock);
    datapath->applied = applied;
    reason_set(&datapath->problem, 0, "%s", problem);
    pthread_cond_broadcast(&datapath->has_progressed);

    uint64_t generation = datapath->generation;
    pthread_mutex_unlock(&datapath->lock);
    return generation;
}

uint64_t datapath_switch_of(const struct overlay *overlay, const struct net_peer *peer)
{
    const struct tunnel_peer *tunnel = keyring_find(overlay->keyring, &peer->address);

    return tunnel && peer->uses_kernel && tunnel->health.state != HEALTH_DOWN
               ? tunnel->health.switch_mac
               : 0;
}

static json_t *describe_host(const char *name, const union ibv_gid *address, bool has_helper)
{
    return json_pack("{s:s, s:s, s:s}", "name", name, "address", ip_format(address).text, "state",
                     has_helper ? "running" : "missing");
}

json_t *datapath_describe(struct datapath *datapath, struct overlay *overlay, const json_t *view)
{
    pthread_mutex_lock(&datapath->lock);

    struct reason problem = datapath->problem;
    pthread_mutex_unlock(&datapath->lock);

    bool has_helper = datapath_has_helper(datapath);
    const struct net_table *table = overlay_lock(overlay);
    if (!has_helper && table && table->serves_uplink)
        reason_set(&problem, 0, "a router's uplink needs fairverbs-datapath on this host");

    json_t *hosts = table && table->uses_kernel ? json_array() : NULL;
    if (hosts)
        json_array_append_new(hosts, describe_host(table->host_name, &table->host,
                                                   overlay_own_switch(overlay, clock_now_ns())));
    for (uint32_t i = 0; hosts && i < table->peer_count; i++) {
        const struct net_peer *peer = &table->peers[i];

        if (peer->uses_kernel && json_object_get(json_object_get(view, "hosts"), peer->name))
            json_array_append_new(hosts, describe_host(peer->name, &peer->address,
                                                       datapath_switch_of(overlay, peer)));
    }
    overlay_unlock(overlay);
    return json_pack("{s:o*, s:o*}", "problem", json_string(problem.text), "hosts", hosts);
}
