#include "roce/ethernet.h"

#include <endian.h>
#include <netinet/if_ether.h>
#include <netinet/in.h>

#include "abi/transport.h"
#include "base/util.h"

struct mac_address ethernet_address_of(const union ibv_gid *address)
{
    const uint8_t *end = address->raw + GID_IPV4_OFFSET;
    union ibv_gid everyone = gid_from_ipv4(INADDR_BROADCAST);

    if (gid_equals(address, &everyone))
        return (struct mac_address){{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};
    if (!gid_is_multicast(address))
        return (struct mac_address){{0x02, 0x76, end[0], end[1], end[2], end[3]}};
    if (gid_is_ipv4(address))
        return (struct mac_address){{0x01, 0x00, 0x5e, end[1] & 0x7f, end[2], end[3]}};
    return (struct mac_address){{0x33, 0x33, end[0], end[1], end[2], end[3]}};
}

uint8_t *ethernet_write(const union ibv_gid *from, const union ibv_gid *to, uint16_t type,
                        uint8_t *frame)
{
    struct {
        struct mac_address destination, source;
        uint16_t type;
    } header = {ethernet_address_of(to), ethernet_address_of(from), htobe16(type)};

    return mempcpy(frame, &header, ETH_HLEN);
}

uint16_t ethernet_read_type(const uint8_t *frame, uint32_t size)
{
    uint16_t type = 0;

    if (size >= ETH_HLEN)
        memcpy(&type, frame + offsetof(struct ether_header, ether_type), sizeof(type));
    return be16toh(type);
}

static struct arphdr arp_header(uint16_t operation)
{
    return (struct arphdr){htobe16(ARPHRD_ETHER), htobe16(ETHERTYPE_IP), ETH_ALEN,
                           sizeof(in_addr_t), htobe16(operation)};
}

static union ibv_gid read_ipv4(const uint8_t *bytes)
{
    in_addr_t address;

    memcpy(&address, bytes, sizeof(address));
    return gid_from_ipv4(address);
}

bool ethernet_read_arp(const uint8_t *frame, uint32_t size, union ibv_gid *asker,
                       union ibv_gid *target)
{
    struct arphdr request = arp_header(ARPOP_REQUEST);
    struct ether_arp arp;

    if (size < ETHERNET_ARP_BYTES || ethernet_read_type(frame, size) != ETHERTYPE_ARP)
        return false;
    memcpy(&arp, frame + ETH_HLEN, sizeof(arp));
    *asker = read_ipv4(arp.arp_spa);
    *target = read_ipv4(arp.arp_tpa);
    return memcmp(&arp.ea_hdr, &request, sizeof(request)) == 0;
}

uint32_t ethernet_write_arp(const union ibv_gid *target, const union ibv_gid *asker, uint8_t *frame)
{
    struct mac_address ours = ethernet_address_of(target), theirs = ethernet_address_of(asker);
    struct ether_arp arp = {.ea_hdr = arp_header(ARPOP_REPLY)};

    memcpy(arp.arp_sha, &ours, sizeof(ours));
    memcpy(arp.arp_spa, target->raw + GID_IPV4_OFFSET, sizeof(arp.arp_spa));
    memcpy(arp.arp_tha, &theirs, sizeof(theirs));
    memcpy(arp.arp_tpa, asker->raw + GID_IPV4_OFFSET, sizeof(arp.arp_tpa));
    memcpy(ethernet_write(target, asker, ETHERTYPE_ARP, frame), &arp, sizeof(arp));
    return ETHERNET_ARP_BYTES;
}
