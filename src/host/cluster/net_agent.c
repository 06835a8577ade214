#include "host/cluster/net_agent.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/os/thread.h"
#include "host/cluster/gateway.h"
#include "host/cluster/tunnel_report.h"
#include "host/nic/control/failover.h"
#include "host/nic/control/ud_verbs.h"
#include "host/nic/link/tunnel.h"

/*
 * A wrong secret is a lasting condition that each refresh finds again, so it is logged once in this
 * interval. The log's own rate limit would print a burst of identical lines, and then notes of
 * omitted lines.
 */
#define FAULT_LOG_INTERVAL_NS (60 * SECOND)

struct net_agent {
    pthread_t thread;
    int wake_fd;
    _Atomic bool is_stopping;
    uint64_t next_fault_log_ns;
    bool has_standbys; /* The table has a location with a standby. */
    bool serves_uplink;
    struct datapath *datapath;
    struct gateway gateway;
};

/* Does the periodic work, and returns the time at which it is next due. */
static uint64_t refresh(struct net_agent *agent)
{
    struct nic *nic = agent->gateway.nic;
    const struct net_table *table = overlay_lock(&nic->overlay);
    bool carries_any = table && table->network_count;

    agent->serves_uplink = table && table->serves_uplink;
    agent->has_standbys = table && table->redundant_count;
    gateway_proxies_update(&agent->gateway.proxies, table);
    overlay_unlock(&nic->overlay);
    if (!carries_any)
        return NEVER;
    ud_verbs_announce_groups(nic);
    tunnel_announce_gateway_groups(&nic->overlay);
    if (clock_now_ns() >= agent->next_fault_log_ns && tunnel_report_log_fault(&nic->overlay))
        agent->next_fault_log_ns = clock_now_ns() + FAULT_LOG_INTERVAL_NS;
    return clock_now_ns() + REMOTE_MEMBERS_REFRESH_NS;
}

/* Returns the time at which it is next due. */
static uint64_t follow_gateways(struct net_agent *agent)
{
    struct unready_networks unready;

    gateway_proxies_check(&agent->gateway.proxies, &unready);
    /* The network id zero stands for all uplinks. */
    if (agent->serves_uplink && !datapath_has_helper(agent->datapath))
        unready_networks_add(&unready, 0);
    if (failover_follow(agent->gateway.nic, &unready))
        datapath_notify(agent->datapath);
    return agent->has_standbys ? clock_now_ns() + FAILOVER_INTERVAL_NS : NEVER;
}

static void *run(void *argument)
{
    struct net_agent *agent = argument;
    struct pollfd watched[] = {{.fd = agent->wake_fd, .events = POLLIN},
                               {.fd = agent->gateway.proxies.epoll_fd, .events = POLLIN}};

    for (uint64_t refresh_ns = 0, follow_ns = 0; !agent->is_stopping;) {
        uint64_t now_ns = clock_now_ns(), due_ns = min_u64(refresh_ns, follow_ns);
        struct timespec timeout = clock_timespec(due_ns - min_u64(due_ns, now_ns));

        ppoll(watched, ARRAY_SIZE(watched), due_ns == NEVER ? NULL : &timeout, NULL);
        if (watched[0].revents)
            eventfd_read(agent->wake_fd, &(eventfd_t){0});
        if (watched[0].revents || now_ns >= refresh_ns)
            refresh_ns = refresh(agent);
        if (watched[0].revents || now_ns >= follow_ns)
            follow_ns = follow_gateways(agent);
        if (watched[1].revents)
            gateway_relay(&agent->gateway);
    }
    return NULL;
}

static void destroy(struct net_agent *agent)
{
    gateway_close(&agent->gateway);
    if (agent->wake_fd >= 0)
        close(agent->wake_fd);
    free(agent);
}

int net_agent_start(struct net_agent **agent, struct nic *nic, struct datapath *datapath,
                    struct reason *reason)
{
    *agent = NULL;
    if (!nic->link_count)
        return 0;

    struct net_agent *created = calloc(1, sizeof(*created));
    if (!created)
        return reason_set(reason, -ENOMEM, "out of memory");

    int error = gateway_open(&created->gateway, nic);
    created->datapath = datapath;
    created->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (!error)
        error = created->wake_fd < 0
                    ? -errno
                    : thread_start_quiet(&created->thread, "networks", run, created);
    if (error) {
        destroy(created);
        return reason_set(reason, error, "cannot serve networks: %s", strerror(-error));
    }
    *agent = created;
    return 0;
}

void net_agent_wake(struct net_agent *agent)
{
    if (agent)
        eventfd_write(agent->wake_fd, 1);
}

void net_agent_stop(struct net_agent *agent)
{
    if (!agent)
        return;
    agent->is_stopping = true;
    net_agent_wake(agent);
    pthread_join(agent->thread, NULL);
    destroy(agent);
}
