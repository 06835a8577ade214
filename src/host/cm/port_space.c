#include "host/cm/port_space.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "host/cm/endpoint.h"

/* Linux's defaults. */
#define FIRST_UNPRIVILEGED_PORT 1024
#define FIRST_EPHEMERAL_PORT 32768
#define LAST_EPHEMERAL_PORT 60999

/* Whether an id that is bound to `bound` receives requests for `address`. */
static bool binding_matches(const struct cm_id *id, const struct cm_addr *bound,
                            const struct cm_addr *address)
{
    if (!cm_addr_is_any(bound))
        return IN6_ARE_ADDR_EQUAL(&bound->ip, &address->ip);
    return bound->family == address->family || (bound->family == AF_INET6 && id->is_dual_stack);
}

static struct list *bucket_of(struct cm_manager *manager, uint16_t port)
{
    return &manager->bound[port % CM_PORT_BUCKETS];
}

static bool is_taken(const struct cm_id *id, const struct cm_addr *address, bool may_share)
{
    list_for_each (other, bucket_of(id->channel->manager, address->port), struct cm_id,
                   bound_link) {
        if (other == id || other->port_space != id->port_space ||
            other->source.port != address->port || other->netns != id->netns ||
            !vport_equals(&other->vport, &id->vport))
            continue;
        if (may_share && other->reuses_address && other->stage != CM_STAGE_LISTENING &&
            other->channel->owner.uid == id->channel->owner.uid)
            continue;
        if (binding_matches(id, address, &other->source) ||
            binding_matches(other, &other->source, address))
            return true;
    }
    return false;
}

static int choose_port(const struct cm_id *id, struct cm_addr *address)
{
    uint16_t *last = &id->channel->manager->last_ephemeral_port;

    for (int tries = FIRST_EPHEMERAL_PORT; tries <= LAST_EPHEMERAL_PORT; tries++) {
        bool wraps = *last < FIRST_EPHEMERAL_PORT || *last == LAST_EPHEMERAL_PORT;

        address->port = *last = wraps ? FIRST_EPHEMERAL_PORT : *last + 1;
        if (!is_taken(id, address, false))
            return 0;
    }
    return -EADDRNOTAVAIL;
}

/*
 * Releases the port from ids whose client has hung up, but whose channel's thread has not yet
 * noticed. Otherwise a server that restarts at once could find its port in use.
 */
static void release_closed_channels(struct list *bucket, uint16_t port)
{
    list_for_each (id, bucket, struct cm_id, bound_link) {
        struct pollfd channel = {.fd = id->channel->socket};

        if (id->source.port == port && poll(&channel, 1, 0) == 1)
            cm_port_space_release(id);
    }
}

static int check_port(const struct cm_id *id, const struct cm_addr *address)
{
    uid_t uid = id->channel->owner.uid;

    if (address->port < FIRST_UNPRIVILEGED_PORT && uid != 0 && uid != geteuid())
        return -EACCES;
    if (!is_taken(id, address, id->reuses_address))
        return 0;
    release_closed_channels(bucket_of(id->channel->manager, address->port), address->port);
    return is_taken(id, address, id->reuses_address) ? -EADDRINUSE : 0;
}

int cm_port_space_bind(struct cm_id *id, const struct cm_addr *address)
{
    struct cm_addr source = *address;
    int error = source.port ? check_port(id, &source) : choose_port(id, &source);

    if (error)
        return error;
    cm_id_set_source(id, &source);
    id->stage = CM_STAGE_BOUND;
    list_append(bucket_of(id->channel->manager, source.port), &id->bound_link);
    return 0;
}

int cm_port_space_check_listener(const struct cm_id *id)
{
    return is_taken(id, &id->source, false) ? -EADDRINUSE : 0;
}

void cm_port_space_release(struct cm_id *id)
{
    list_remove(&id->bound_link);
}

static bool receives_at(const struct cm_id *id, uint32_t network, const struct cm_addr *address)
{
    return id->vport.network == network && binding_matches(id, &id->source, address) &&
           (!network || gid_equals(&id->vport.address, &address->ip)) &&
           cm_endpoint_is_authorized(id);
}

static struct cm_id *find_listener(struct cm_manager *manager, uint64_t netns, uint32_t network,
                                   uint16_t port_space, uint8_t qp_type,
                                   const struct cm_addr *address)
{
    list_for_each (id, bucket_of(manager, address->port), struct cm_id, bound_link) {
        if (id->stage == CM_STAGE_LISTENING && id->port_space == port_space &&
            id->qp_type == qp_type && id->source.port == address->port && id->netns == netns &&
            receives_at(id, network, address))
            return id;
    }
    return NULL;
}

struct cm_id *cm_port_space_find_listener(const struct cm_id *caller)
{
    uint32_t network = cm_endpoint_destination_network(caller);

    if (caller->vport.network && !network)
        return NULL;
    return find_listener(caller->channel->manager, caller->destination_netns, network,
                         caller->port_space, caller->qp_type, &caller->destination);
}

struct cm_service cm_port_space_service_of(const struct cm_id *caller)
{
    struct cm_service service = {
        .id = (uint64_t)caller->port_space << 16 | caller->destination.port,
        .transport = caller->qp_type == IBV_QPT_UC ? CM_UNRELIABLE : CM_RELIABLE,
        .caller_port = caller->source.port,
    };

    memcpy(service.gid, &caller->destination.ip, sizeof(service.gid));
    return service;
}

struct cm_id *cm_port_space_find_service(struct cm_manager *manager, uint32_t network,
                                         const struct cm_message *request)
{
    const struct cm_service *service = &request->service;
    struct cm_addr address = cm_addr_of_gid(service->gid, (uint16_t)service->id, 0);
    uint8_t qp_type = service->transport == CM_RELIABLE ? IBV_QPT_RC : IBV_QPT_UC;

    if (service->transport > CM_UNRELIABLE)
        return NULL;
    return find_listener(manager, CM_NETNS_OF_DAEMON, network, (uint16_t)(service->id >> 16),
                         request->type == CM_SIDR_REQ ? IBV_QPT_UD : qp_type, &address);
}
