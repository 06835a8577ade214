#include "host/cm/ports.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "host/cm/vport.h"

/* Linux's defaults. */
#define FIRST_UNPRIVILEGED_PORT 1024
#define FIRST_EPHEMERAL_PORT 32768
#define LAST_EPHEMERAL_PORT 60999

/* Whether an id that is bound to `bound` would take what is sent to `address`. */
static bool covers(const struct cm_id *id, const struct cm_address *bound,
                   const struct cm_address *address)
{
    if (!cm_address_is_any(bound))
        return IN6_ARE_ADDR_EQUAL(&bound->ip, &address->ip);
    return bound->family == address->family ||
           (bound->family == AF_INET6 && id->takes_both_families);
}

static struct list *bucket_of(struct cm_exchange *exchange, uint16_t port)
{
    return &exchange->bound[port % CM_PORT_BUCKETS];
}

static bool is_taken(const struct cm_id *id, const struct cm_address *address, bool may_share)
{
    list_for_each (other, bucket_of(id->channel->exchange, address->port), struct cm_id,
                   bound_link) {
        if (other == id || other->port_space != id->port_space ||
            other->source.port != address->port || other->netns != id->netns ||
            !vport_equals(&other->vport, &id->vport))
            continue;
        if (may_share && other->reuses_address && other->stage != CM_STAGE_LISTENING &&
            other->channel->owner.uid == id->channel->owner.uid)
            continue;
        if (covers(id, address, &other->source) || covers(other, &other->source, address))
            return true;
    }
    return false;
}

static int choose_port(const struct cm_id *id, struct cm_address *address)
{
    uint16_t *last = &id->channel->exchange->last_ephemeral_port;

    for (int tries = FIRST_EPHEMERAL_PORT; tries <= LAST_EPHEMERAL_PORT; tries++) {
        bool wraps = *last < FIRST_EPHEMERAL_PORT || *last == LAST_EPHEMERAL_PORT;

        address->port = *last = wraps ? FIRST_EPHEMERAL_PORT : *last + 1;
        if (!is_taken(id, address, false))
            return 0;
    }
    return -EADDRNOTAVAIL;
}

/*
 * A program that has ended holds no port, though the thread of its channel may not have run yet.
 * Otherwise a server that is started again at once could find its port taken.
 */
static void evict_the_dead(struct list *bucket, uint16_t port)
{
    list_for_each (id, bucket, struct cm_id, bound_link) {
        struct pollfd channel = {.fd = id->channel->socket};

        if (id->source.port == port && poll(&channel, 1, 0) == 1)
            cm_ports_release(id);
    }
}

static int check_port(const struct cm_id *id, const struct cm_address *address)
{
    uid_t uid = id->channel->owner.uid;

    if (address->port < FIRST_UNPRIVILEGED_PORT && uid != 0 && uid != geteuid())
        return -EACCES;
    if (!is_taken(id, address, id->reuses_address))
        return 0;
    evict_the_dead(bucket_of(id->channel->exchange, address->port), address->port);
    return is_taken(id, address, id->reuses_address) ? -EADDRINUSE : 0;
}

int cm_ports_bind(struct cm_id *id, const struct cm_address *address)
{
    struct cm_address source = *address;
    int error = source.port ? check_port(id, &source) : choose_port(id, &source);

    if (error)
        return error;
    cm_id_set_source(id, &source);
    id->stage = CM_STAGE_BOUND;
    list_append(bucket_of(id->channel->exchange, source.port), &id->bound_link);
    return 0;
}

int cm_ports_check_listener(const struct cm_id *id)
{
    return is_taken(id, &id->source, false) ? -EADDRINUSE : 0;
}

void cm_ports_release(struct cm_id *id)
{
    list_remove(&id->bound_link);
}

static bool is_at(const struct cm_id *id, uint32_t network, const struct cm_address *address)
{
    return id->vport.network == network && covers(id, &id->source, address) &&
           (!network || gid_equals(&id->vport.address, &address->ip)) && cm_vport_is_held(id);
}

static struct cm_id *find_listener(struct cm_exchange *exchange, uint64_t netns, uint32_t network,
                                   uint16_t port_space, uint8_t qp_type,
                                   const struct cm_address *address)
{
    list_for_each (id, bucket_of(exchange, address->port), struct cm_id, bound_link) {
        if (id->stage == CM_STAGE_LISTENING && id->port_space == port_space &&
            id->qp_type == qp_type && id->source.port == address->port && id->netns == netns &&
            is_at(id, network, address))
            return id;
    }
    return NULL;
}

struct cm_id *cm_ports_find_listener(const struct cm_id *caller)
{
    return find_listener(caller->channel->exchange, caller->destination_netns,
                         caller->vport.network, caller->port_space, caller->qp_type,
                         &caller->destination);
}

struct cm_service cm_ports_name_service(const struct cm_id *caller)
{
    struct cm_service service = {
        .id = (uint64_t)caller->port_space << 16 | caller->destination.port,
        .transport = caller->qp_type == IBV_QPT_UC ? CM_UNRELIABLE : CM_RELIABLE,
        .caller_port = caller->source.port,
    };

    memcpy(service.gid, &caller->destination.ip, sizeof(service.gid));
    return service;
}

struct cm_id *cm_ports_find_service(struct cm_exchange *exchange, uint32_t network,
                                    const struct cm_message *request)
{
    const struct cm_service *service = &request->service;
    struct cm_address address = cm_address_of_gid(service->gid, (uint16_t)service->id, 0);
    uint8_t qp_type = service->transport == CM_RELIABLE ? IBV_QPT_RC : IBV_QPT_UC;

    if (service->transport > CM_UNRELIABLE)
        return NULL;
    return find_listener(exchange, CM_NETNS_OF_DAEMON, network, (uint16_t)(service->id >> 16),
                         request->type == CM_SIDR_REQ ? IBV_QPT_UD : qp_type, &address);
}
