#include "host/nic/control/address.h"

#include <endian.h>
#include <ifaddrs.h>

#include "base/digest.h"
#include "host/nic/verbs/directory.h"
#include "params/network.h"

/* Marks an EUI-64 as locally administered, so that it collides with no vendor's. */
#define LOCAL_GUID_PREFIX (UINT64_C(0x026676) << 40)

enum {
    GID_LINK_LOCAL,
    GID_IPV4,
};

/*
 * Connection managers tell hosts apart by GUID, and every host has an fv0. So hash the address as
 * well as the name. The hash is fixed, so a device keeps its GUID from one start to the next.
 */
static uint64_t hash_identity(const struct device_description *device)
{
    uint64_t hash = digest_bytes(0xcbf29ce484222325, device->name, strlen(device->name));

    return digest_bytes(hash, &device->address.ip,
                        device->address.port ? sizeof(union ibv_gid) : 0);
}

void address_assign(struct device_description *device)
{
    device->guid = htobe64(LOCAL_GUID_PREFIX | hash_identity(device) % (UINT64_C(1) << 40));
    device->gids[0].global.subnet_prefix = htobe64(UINT64_C(0xfe80) << 48);
    device->gids[0].global.interface_id = device->guid;
    /* Soft-RoCE has its IPv4 address at index 1, and mlx5 at 2 and 3. */
    for (device->gid_count = 1; device->gid_count < 4; device->gid_count++)
        device->gids[device->gid_count] = gid_from_ipv4(htonl(INADDR_LOOPBACK));
    for (uint32_t i = 0; device->address.port && i < device->gid_count; i++)
        device->gids[i] = device->address.ip;
    memcpy(device->interface, "lo", sizeof("lo"));
}

static bool is_on_an_interface(const union ibv_gid *gid)
{
    struct ifaddrs *interfaces;
    bool found = false;

    if (getifaddrs(&interfaces))
        return false;
    for (const struct ifaddrs *each = interfaces; each && !found; each = each->ifa_next) {
        struct udp_address address = udp_address_from_socket(each->ifa_addr);

        found = gid_is_unicast(&address.ip) && gid_equals(gid, &address.ip);
    }
    freeifaddrs(interfaces);
    return found;
}

bool address_is_of_host(const struct in6_addr *ip)
{
    union ibv_gid gid;

    memcpy(&gid, ip, sizeof(gid));
    return IN6_IS_ADDR_LOOPBACK(ip) ||
           (IN6_IS_ADDR_V4MAPPED(ip) && gid.raw[12] == IN_LOOPBACKNET) || is_on_an_interface(&gid);
}

static const struct port *port_of(const struct device_description *device)
{
    return container_of(device, const struct port, description);
}

const struct link *address_link(const struct device_description *device)
{
    return port_of(device)->link;
}

bool address_has_network(const struct device_description *device)
{
    return port_of(device)->nic->link_count;
}

static const struct device_description *search(const struct device_description *device,
                                               bool (*matches)(const struct link *, const void *),
                                               const void *wanted)
{
    const struct nic *nic = port_of(device)->nic;

    if (address_link(device) && matches(address_link(device), wanted))
        return device;
    for (uint32_t i = 0; i < nic->port_count; i++) {
        if (nic->ports[i].link && matches(nic->ports[i].link, wanted))
            return &nic->ports[i].description;
    }
    return NULL;
}

static bool is_at(const struct link *link, const void *ip)
{
    return gid_equals(&link->socket.address.ip, ip);
}

static bool reaches(const struct link *link, const void *ip)
{
    union ibv_gid peer;

    memcpy(&peer, ip, sizeof(peer));
    return link_reaches(link, &peer);
}

static bool is_same(const struct link *link, const void *other)
{
    return link == other;
}

const struct device_description *address_device_at(const struct device_description *device,
                                                   const void *ip)
{
    return search(device, is_at, ip);
}

const struct device_description *address_device_toward(const struct device_description *device,
                                                       const void *ip)
{
    return search(device, reaches, ip);
}

const struct device_description *address_device_on(const struct device_description *device,
                                                   const struct link *link)
{
    return search(device, is_same, link);
}

void address_choose_gid(const struct device_description *device, sa_family_t family,
                        uint8_t gid[16])
{
    memcpy(gid, &device->gids[family == AF_INET ? GID_IPV4 : GID_LINK_LOCAL], 16);
}

struct ib_uverbs_ah_attr address_path(const struct device_description *device,
                                      const struct cm_parameters *from, const uint8_t to[16])
{
    struct ib_uverbs_ah_attr path = {
        .grh.sgid_index =
            gid_equals(&device->gids[GID_IPV4], from->gid) ? GID_IPV4 : GID_LINK_LOCAL,
        .grh.hop_limit = ADDRESS_HOP_LIMIT,
        .grh.traffic_class = from->traffic_class,
        .is_global = true,
        .port_num = ADDRESS_PORT_NUMBER,
    };

    memcpy(path.grh.dgid, to, sizeof(path.grh.dgid));
    return path;
}

bool address_is_local(const struct port *port, const struct ibv_ah_attr *path)
{
    const struct nic *nic = port->nic;

    /*
     * A program written for InfiniBand gives only a LID, and this host has the only LID there is.
     */
    if (!path->is_global)
        return true;
    for (const struct port *each = nic->ports; each < nic->ports + nic->port_count; each++) {
        for (uint32_t i = 0; i < each->description.gid_count; i++) {
            if (gid_equals(&path->grh.dgid, &each->description.gids[i]))
                return true;
        }
    }
    /* If the port has a link, another address of this host may belong to another daemon. */
    return !port->link && is_on_an_interface(&path->grh.dgid);
}
