#include "host/nic/ip/interface.h"

static struct ip_interface **bucket_of(const struct ip_interface *interface)
{
    return &interface->nic->ip_interfaces[interface->vport.network % IP_INTERFACE_BUCKETS];
}

void ip_interface_add(struct ip_interface *interface)
{
    interface->next_in_bucket = *bucket_of(interface);
    *bucket_of(interface) = interface;
}

void ip_interface_remove(struct ip_interface *interface)
{
    struct ip_interface **link = bucket_of(interface);

    while (*link != interface)
        link = &(*link)->next_in_bucket;
    *link = interface->next_in_bucket;
    interface->nic->last_ip_receiver = NULL;
}

static struct ip_interface *find_endpoint(const struct nic *nic, uint32_t network,
                                          const union ibv_gid *address, const char *account)
{
    struct ip_interface *each = ip_interface_chain(nic, network);

    while (each && !(each->vport.network == network && gid_equals(&each->vport.address, address) &&
                     strcmp(each->vport.account, account) == 0))
        each = each->next_in_bucket;
    return each;
}

struct ip_interface *ip_interface_find(const struct nic *nic, const struct vport *vport)
{
    return vport->network ? find_endpoint(nic, vport->network, &vport->address, vport->account)
                          : NULL;
}

struct ip_interface *ip_interface_find_uplink(const struct nic *nic, const char *router)
{
    struct ip_interface *each = ip_interface_chain(nic, 0);

    while (each && (each->vport.network || strcmp(each->router, router) != 0))
        each = each->next_in_bucket;
    return each;
}

/* The account is compared too, so that an interface gets nothing once its endpoint is revoked. */
struct ip_interface *ip_interface_at_end_of(const struct nic *nic, const struct net_path *path)
{
    if (path->end == NET_PATH_TO_UPLINK)
        return ip_interface_find_uplink(nic, path->routers[path->hop_count - 1]->logical.name);
    return find_endpoint(nic, path->destination_network->id, &path->destination->address,
                         path->destination->account);
}

static uint8_t *next_rx_slot(const struct ip_interface *interface)
{
    return interface->page->rx_bytes + interface->rx_head % IP_RX_RING_BYTES;
}

uint8_t *ip_interface_reserve(struct ip_interface *interface, uint32_t size)
{
    uint32_t tail = atomic_load_explicit(&interface->page->rx.tail, memory_order_acquire);

    if (interface->rx_head - tail <= IP_RX_RING_BYTES - ip_slot_span(size))
        return next_rx_slot(interface) + sizeof(struct ip_slot);
    interface->job.tenant->counters.dropped_packets++;
    return NULL;
}

void ip_interface_commit(struct ip_interface *interface, uint32_t size, bool is_verified)
{
    memcpy(next_rx_slot(interface), &(struct ip_slot){size, .is_verified = is_verified},
           sizeof(struct ip_slot));
    interface->rx_head += ip_slot_span(size);
    job_wake(&interface->job);
}

void ip_interface_publish(struct ip_interface *interface)
{
    struct ip_page *page = interface->page;

    atomic_store(&page->rx.head, interface->rx_head);
    atomic_store(&page->tx.tail, interface->tx_tail);

    uint32_t waits = atomic_load(&page->relay_waits);
    bool has_frames = atomic_load(&page->rx.tail) != interface->rx_head;
    bool has_room = atomic_load(&page->tx.head) - interface->tx_tail <= IP_TX_RING_BYTES / 2;
    if ((waits & IP_WAITS_FOR_FRAMES && has_frames) || (waits & IP_WAITS_FOR_ROOM && has_room)) {
        atomic_store(&page->relay_waits, 0);
        event_raise(&interface->events, &interface->event, IP_EVENT_WAKE);
    }
}
