#include "host/cm/agent.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "host/cm/delivery.h"
#include "host/cm/endpoint.h"
#include "host/cm/port_space.h"
#include "host/nic/control/address.h"
#include "roce/mad.h"

#define MAX_EARLY_REQUESTS 64
#define EARLY_RETRY_NS (20 * MILLISECOND)

/*
 * A request that arrived before its listener. The agent retries the request for a while before
 * rejecting it, because the sender may wait seconds before it retransmits.
 */
struct early_request {
    struct cm_arrival arrival;
    uint64_t reject_ns;
};

struct cm_agent {
    struct cm_manager *manager;
    const struct nic *nic;
    pthread_t thread;
    _Atomic bool is_stopping;
    struct early_request early[MAX_EARLY_REQUESTS];
    uint32_t early_count;
    uint64_t next_retry_ns;
};

static void reject_stray(const struct cm_arrival *arrival)
{
    struct cm_output output;

    arrival->link->stray_management++;
    cm_receive_stray(&arrival->message, &output);
    cm_remote_reply(arrival, &output.message);
}

/* Returns false if there is no listener, or if the network's rules deny the connection. */
static bool try_listener(struct cm_agent *agent, const struct cm_arrival *arrival, uint64_t now_ns)
{
    const struct cm_message *request = &arrival->message;
    struct cm_id *listener = NULL;

    if (gid_equals(&arrival->vport.address, request->service.gid))
        listener = cm_port_space_find_service(agent->manager, arrival->vport.network, request);
    if (!listener ||
        !cm_endpoint_allows(listener, request->parameters.gid, listener->source.port, true))
        return false;
    cm_deliver_remote_request(listener, arrival, now_ns);
    return true;
}

static void retry_early_requests(struct cm_agent *agent, uint64_t now_ns)
{
    if (now_ns < agent->next_retry_ns)
        return;
    agent->next_retry_ns = now_ns + EARLY_RETRY_NS;
    for (uint32_t i = agent->early_count; i-- > 0;) {
        struct early_request *early = &agent->early[i];

        if (!try_listener(agent, &early->arrival, now_ns)) {
            if (now_ns < early->reject_ns)
                continue;
            reject_stray(&early->arrival);
        }
        *early = agent->early[--agent->early_count];
    }
}

static struct early_request *find_early(struct cm_agent *agent, const struct cm_arrival *arrival)
{
    const struct cm_message *message = &arrival->message;

    for (uint32_t i = 0; i < agent->early_count; i++) {
        const struct cm_arrival *kept = &agent->early[i].arrival;

        if (kept->link == arrival->link && vport_equals(&kept->vport, &arrival->vport) &&
            kept->message.source == message->source &&
            !memcmp(kept->message.parameters.gid, message->parameters.gid, sizeof(union ibv_gid)))
            return &agent->early[i];
    }
    return NULL;
}

static void dispatch(struct cm_agent *agent, const struct cm_arrival *arrival, uint64_t now_ns)
{
    const struct cm_message *message = &arrival->message;
    struct cm_id *id = cm_remote_find(agent->manager, arrival);
    struct early_request *early = message->destination ? NULL : find_early(agent, arrival);

    if (id) {
        cm_deliver_remote(id, message, now_ns);
    } else if (early) {
        if (message->type == CM_REJ)
            *early = agent->early[--agent->early_count];
    } else if (!cm_is_request(message)) {
        reject_stray(arrival);
    } else if (!try_listener(agent, arrival, now_ns)) {
        if (agent->early_count == MAX_EARLY_REQUESTS)
            reject_stray(arrival);
        else
            agent->early[agent->early_count++] =
                (struct early_request){*arrival, now_ns + CM_RETRY_NS};
    }
}

static void receive(struct cm_agent *agent, struct link *link)
{
    struct management_datagram datagram;
    struct cm_arrival arrival = {.link = link};
    uint8_t *sender = arrival.message.parameters.gid;

    if (recv(link->management_fds[1], &datagram, sizeof(datagram), MSG_DONTWAIT) < 0)
        return;
    if (!mad_read(&arrival.message, datagram.bytes)) {
        link->malformed_management++;
        return;
    }
    /*
     * Drop a message that claims to come from one of this daemon's own addresses. Otherwise a
     * remote sender could get a QP connected to another QP of this host.
     */
    if (!datagram.network &&
        address_device_at(&agent->nic->ports[0].description, &datagram.source)) {
        link->stray_management++;
        return;
    }
    /*
     * A request must name its sender's GID, so that a QP's packets go only to the host that asked
     * for them. No listener has the service id zero.
     */
    if (cm_is_request(&arrival.message) && !gid_equals(&datagram.source, sender))
        arrival.message.service.id = 0;
    arrival.vport.network = datagram.network;
    arrival.vport.address = datagram.network ? datagram.destination : link->socket.address.ip;
    memcpy(sender, &datagram.source, sizeof(datagram.source));
    pthread_mutex_lock(&agent->manager->lock);
    dispatch(agent, &arrival, clock_now_ns());
    pthread_mutex_unlock(&agent->manager->lock);
}

/* Returns the time until the next timer is due, or NEVER. */
static uint64_t run_timers(struct cm_agent *agent)
{
    pthread_mutex_lock(&agent->manager->lock);

    uint64_t now_ns = clock_now_ns();
    retry_early_requests(agent, now_ns);

    uint64_t next_ns = cm_deliver_lingering(agent->manager, now_ns);
    pthread_mutex_unlock(&agent->manager->lock);
    if (agent->early_count)
        next_ns = min_u64(next_ns, agent->next_retry_ns);
    return next_ns == NEVER ? NEVER : next_ns - now_ns;
}

static void *run(void *argument)
{
    struct cm_agent *agent = argument;
    const struct nic *nic = agent->nic;
    struct pollfd watched[LIMIT_DEVICES + 1];
    struct pollfd *waker = &watched[nic->link_count];

    for (uint32_t i = 0; i < nic->link_count; i++)
        watched[i] = (struct pollfd){.fd = nic->links[i]->management_fds[1], .events = POLLIN};
    *waker = (struct pollfd){.fd = agent->manager->wake_fd, .events = POLLIN};
    while (!agent->is_stopping) {
        uint64_t wait_ns = run_timers(agent);
        struct timespec timeout = clock_timespec(wait_ns);

        if (ppoll(watched, nic->link_count + 1, wait_ns == NEVER ? NULL : &timeout, NULL) <= 0)
            continue;
        if (waker->revents)
            eventfd_read(waker->fd, &(eventfd_t){0});
        for (uint32_t i = 0; i < nic->link_count; i++) {
            if (watched[i].revents)
                receive(agent, nic->links[i]);
        }
    }
    return NULL;
}

int cm_agent_start(struct cm_agent **agent, struct cm_manager *manager, const struct nic *nic)
{
    *agent = NULL;
    if (!nic->link_count)
        return 0;

    struct cm_agent *created = calloc(1, sizeof(*created));
    if (!created)
        return -ENOMEM;
    created->manager = manager;
    created->nic = nic;
    manager->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    int error =
        manager->wake_fd < 0 ? -errno : -pthread_create(&created->thread, NULL, run, created);
    if (error) {
        if (manager->wake_fd >= 0)
            close(manager->wake_fd);
        free(created);
        return error;
    }
    pthread_setname_np(created->thread, "cm");
    *agent = created;
    return 0;
}

void cm_agent_stop(struct cm_agent *agent)
{
    if (!agent)
        return;
    agent->is_stopping = true;
    eventfd_write(agent->manager->wake_fd, 1);
    pthread_join(agent->thread, NULL);
    close(agent->manager->wake_fd);
    free(agent);
}
