#include "services/datagram/directory.h"

#include <errno.h>
#include <stdlib.h>

#include "services/adapter/adapter.h"

#define RESOLVE_TIMEOUT_MS 2000
#define LOOKUP_INTERVAL_NS (100 * MILLISECOND)
#define LOOKUP_BACKLOG 1024
/* The SIDR status from a host on which nobody listens at that port. */
#define SERVICE_UNSUPPORTED 1

int directory_open(struct directory *directory, struct reason *reason)
{
    list_init(&directory->entries);
    return adapter_open_channel(&directory->channel, reason);
}

static void end_lookup(struct directory_entry *entry)
{
    if (entry->lookup)
        rdma_destroy_id(entry->lookup);
    entry->lookup = NULL;
}

void directory_close(struct directory *directory)
{
    if (!directory->channel)
        return;
    list_for_each (entry, &directory->entries, struct directory_entry, link) {
        end_lookup(entry);
        free(entry);
    }
    if (directory->listener)
        rdma_destroy_id(directory->listener);
    rdma_destroy_event_channel(directory->channel);
}

int directory_bind(struct directory *directory, const struct address *address,
                   struct reason *reason)
{
    union ip_address ip = address->ip;

    if (rdma_create_id(directory->channel, &directory->listener, NULL, RDMA_PS_UDP))
        return adapter_error("rdma_create_id", reason);
    if (rdma_bind_addr(directory->listener, &ip.any) ||
        (address->has_port && rdma_listen(directory->listener, LOOKUP_BACKLOG)))
        return reason_set(reason, -errno, "%s", adapter_explain_bind(errno));
    if (directory->listener->verbs) {
        directory->source = ip;
        directory->source.ipv4.sin_port = 0;
    }
    return 0;
}

int directory_join(struct directory *directory, const char *text, struct list *user,
                   struct directory_entry **found, struct reason *reason)
{
    struct address address;
    int error = address_parse(text, &address, reason);

    if (error)
        return error;
    if (!address.has_host || !address.ip.ipv4.sin_port)
        return reason_set(reason, -EINVAL, "'%.100s' needs both a host and a port", text);
    *found = NULL;
    list_for_each (entry, &directory->entries, struct directory_entry, link) {
        if (memcmp(&entry->ip.ipv6, &address.ip.ipv6, sizeof(address.ip.ipv6)) == 0)
            *found = entry;
    }
    if (!*found) {
        if (!(*found = calloc(1, sizeof(**found))))
            return adapter_error("calloc", reason);
        (*found)->ip = address.ip;
        list_init(&(*found)->users);
        list_append(&directory->entries, &(*found)->link);
    }
    list_append(&(*found)->users, user);
    return 0;
}

void directory_leave(struct directory_entry *entry, struct list *user)
{
    list_remove(user);
    if (!list_is_empty(&entry->users))
        return;
    end_lookup(entry);
    list_remove(&entry->link);
    free(entry);
}

static void finish_lookup(struct directory *directory, struct directory_entry *entry, int error)
{
    end_lookup(entry);
    if (!error)
        routes_renew(directory->routes, entry->info.address.gid);
    directory->on_result(directory, entry, error);
}

void directory_look_up(struct directory *directory, struct directory_entry *entry, uint64_t now_ns)
{
    bool has_source = directory->source.any.sa_family == entry->ip.any.sa_family;

    if (entry->lookup || now_ns < entry->next_lookup_ns)
        return;
    entry->next_lookup_ns = now_ns + LOOKUP_INTERVAL_NS;
    /* A failure here is a lack of resources, so leave it to the next try. */
    if (!rdma_create_id(directory->channel, &entry->lookup, entry, RDMA_PS_UDP) &&
        rdma_resolve_addr(entry->lookup, has_source ? &directory->source.any : NULL, &entry->ip.any,
                          RESOLVE_TIMEOUT_MS))
        end_lookup(entry);
}

static bool is_ipv4(const struct endpoint_info *info)
{
    return IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)info->address.gid);
}

static int read_info(const struct endpoint_info *own, const struct rdma_ud_param *answer,
                     struct endpoint_info *known)
{
    struct endpoint_info info;

    if (answer->private_data_len < sizeof(info))
        return -EPROTONOSUPPORT;
    memcpy(&info, answer->private_data, sizeof(info));
    if (info.protocol != own->protocol || !info.incarnation || info.mtu_bytes < MIN_MTU_BYTES)
        return -EPROTONOSUPPORT;
    if (is_ipv4(&info) != is_ipv4(own))
        return -EHOSTUNREACH;
    *known = info;
    return 0;
}

/* Advances a lookup by one event. Returns -EINPROGRESS, or the lookup's result. */
static int advance_lookup(const struct directory *directory, const struct rdma_cm_event *event)
{
    struct directory_entry *entry = event->id->context;

    switch (event->event) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        return rdma_resolve_route(event->id, RESOLVE_TIMEOUT_MS) ? -EHOSTUNREACH : -EINPROGRESS;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        return rdma_connect(event->id, &(struct rdma_conn_param){0}) ? -EAGAIN : -EINPROGRESS;
    case RDMA_CM_EVENT_ESTABLISHED:
        return read_info(directory->own, &event->param.ud, &entry->info);
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
        return -EHOSTUNREACH;
    case RDMA_CM_EVENT_UNREACHABLE:
        return event->status == SERVICE_UNSUPPORTED ? -ECONNREFUSED : -EAGAIN;
    default:
        return -EAGAIN;
    }
}

static void answer_lookup(const struct directory *directory, struct rdma_cm_id *id)
{
    routes_renew(directory->routes, id->route.addr.addr.ibaddr.dgid.raw);
    /* If this fails, the client asks again. */
    rdma_accept(id, &(struct rdma_conn_param){.private_data = directory->own,
                                              .private_data_len = sizeof(*directory->own),
                                              .qp_num = directory->own->address.qpn});
    rdma_destroy_id(id);
}

void directory_serve(struct directory *directory)
{
    struct rdma_cm_event *event;

    while (rdma_get_cm_event(directory->channel, &event) == 0) {
        struct rdma_cm_id *id = event->id;
        bool is_request = event->event == RDMA_CM_EVENT_CONNECT_REQUEST;
        int error = id->context ? advance_lookup(directory, event) : -EINPROGRESS;

        /* rdma_destroy_id() blocks until the id's events are acknowledged. */
        rdma_ack_cm_event(event);
        if (is_request)
            answer_lookup(directory, id);
        else if (error != -EINPROGRESS)
            finish_lookup(directory, id->context, error);
    }
}
